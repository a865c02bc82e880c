import { expect, type Request } from "@playwright/test";
import { button, friends, move, prompt, scores, start, test, verdict } from "./fixtures";

const UNREACHABLE = /Cannot reach the server/;

test("a tab closed after committing reveals when it is opened again", async ({ visit }) => {
  const [ann, bob] = await friends(visit);
  await move(ann, "Rock");
  await expect(prompt(bob)).toContainText("Ann has moved");
  const url = ann.url();
  await ann.close();
  await move(bob, "Scissors");
  await expect(prompt(bob)).toHaveText("Revealing…");
  const reopened = await ann.context().newPage();
  await reopened.goto(url);
  await expect(scores(reopened)).toHaveText(["1", "0"]);
  await expect(reopened.getByText("Verified fair")).toBeVisible();
});

test("a round survives kill -9, with a move made while the server was down", async ({ visit, server }) => {
  const [ann, bob] = await friends(visit);
  await move(ann, "Paper");
  await expect(prompt(bob)).toContainText("Ann has moved");
  await server.kill();
  await expect(ann.getByText(UNREACHABLE)).toBeVisible();
  await move(bob, "Rock");
  await expect(prompt(bob)).toHaveText("Sending your move…");
  await server.start();
  for (const page of [ann, bob]) {
    await expect(verdict(page)).toContainText("Paper");
    await expect(page.getByText("Verified fair")).toBeVisible();
    await expect(page.getByText(UNREACHABLE)).toBeHidden();
  }
});

test("a move that never left is sent after a reload", async ({ visit }) => {
  const page = await visit();
  await start(page, "Ann", "Random computer");
  await page.route("**/SubmitMove", (route) => route.abort());
  await move(page, "Scissors");
  await expect(page.getByText(UNREACHABLE)).toBeVisible();
  await page.reload();
  await expect(page.getByText(UNREACHABLE)).toBeVisible();
  await page.unroute("**/SubmitMove");
  await expect(page.locator(".rounds li")).toHaveText([/Scissors/]);
});

test("a wait in the queue survives a reload and a restart", async ({ visit, server }) => {
  const [ann, bob] = await Promise.all([visit(), visit()]);
  await Promise.all([ann.waitForResponse("**/Join"), start(ann, "Ann", "Quick match")]);
  await Promise.all([ann.waitForResponse("**/Join"), ann.reload()]);
  await server.kill();
  await server.start();
  await start(bob, "Bob", "Quick match");
  await expect(bob.getByRole("heading", { name: "Ann" })).toBeVisible();
  await expect(prompt(ann)).toHaveText("Make your move");
});

test("a call that gets no answer says so", async ({ visit, server }) => {
  const page = await visit();
  await page.clock.install();
  await start(page, "Ann", "Random computer");
  await expect(prompt(page)).toContainText("Your turn!");
  server.freeze(true);
  await Promise.all([page.waitForRequest("**/SubmitMove"), move(page, "Rock")]);
  await page.clock.fastForward(9_000);
  await expect(page.getByText(UNREACHABLE)).toBeVisible();
  server.freeze(false);
  await expect(page.locator(".rounds li")).toHaveCount(1);
  await expect(page.getByText(UNREACHABLE)).toBeHidden();
});

test("a tab replaces its stream on waking or after a long silence, and never holds two", async ({ visit }) => {
  const page = await visit();
  await page.clock.install();
  const streams = new Set<Request>();
  page.on("request", (request) => {
    if (/\/(Join|Watch)$/.test(request.url())) streams.add(request);
  });
  page.on("requestfinished", (request) => streams.delete(request));
  page.on("requestfailed", (request) => streams.delete(request));
  // More matches than HTTP/1.1 has connections.
  for (let match = 0; match < 7; match++) {
    await page.getByRole("link", { name: "Play", exact: true }).click();
    await expect.poll(() => streams.size).toBe(0);
    await button(page, "Random computer").press("Enter");
    await expect(prompt(page)).toContainText("Your turn!");
  }
  const wake = () => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await Promise.all([page.waitForResponse("**/Watch"), wake()]);
  await Promise.all([page.waitForResponse("**/Watch"), page.clock.fastForward(30_000)]);
  await move(page, "Rock");
  await expect(page.locator(".rounds li")).toHaveCount(1);
  await expect.poll(() => streams.size).toBe(1);
});

test("a full server names its limit, and the page gets in once there is room", async ({ visit, server }) => {
  await server.kill();
  await server.start(["--store", "memory", "--max-matches", "1"]);
  const [ann, bob] = await Promise.all([visit(), visit()]);
  await start(ann, "Ann", "Invite a friend");
  await expect(button(ann, "Withdraw")).toBeVisible();
  await start(bob, "Bob", "Random computer");
  await expect(bob.getByText(/Limit reached: .* Still trying/)).toBeVisible();
  await button(ann, "Withdraw").click();
  await expect(prompt(bob)).toContainText("Your turn!");
});
