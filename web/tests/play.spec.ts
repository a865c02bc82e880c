import { expect } from "@playwright/test";
import { Gesture } from "../gen/rps/v1/rules_pb";
import { button, friends, move, prompt, scores, start, test, verdict } from "./fixtures";

test("friends play by link over plain HTTP, are watched, and play again", async ({ visit }) => {
  const [ann, bob] = await friends(visit, ["Lizard Spock", "3"]);
  expect(await ann.evaluate(() => "subtle" in crypto)).toBe(false);
  await ann.getByText("Let others watch").click();
  await button(ann, "Copy").click();
  await expect(ann.getByText("Copied")).toBeVisible();
  const fan = await visit(await ann.getByLabel("Spectator link").inputValue());
  await expect(fan.getByRole("heading", { level: 1 })).toHaveText("Watching · Lizard Spock · Best of 3");
  await expect(button(fan, "Rock")).toBeHidden();

  await move(ann, "Lizard");
  await expect(prompt(bob)).toHaveText("Ann has moved. Your turn!");
  await expect(bob.getByRole("timer")).toHaveText(/^[23]:\d\d$/);
  await expect(bob.getByText("Verified fair")).toBeHidden();
  await move(bob, "Spock");
  await expect(verdict(ann)).toContainText("Lizard poisons Spock You win round 1");
  await expect(verdict(fan)).toContainText("Ann wins round 1");
  await expect(scores(bob)).toHaveText(["0", "1"]);

  await Promise.all([move(ann, "Rock"), move(bob, "Rock")]);
  await expect(verdict(bob)).toContainText("Both chose Rock");
  await Promise.all([move(ann, "Paper"), move(bob, "Rock")]);
  await expect(verdict(ann)).toContainText("You win the match!");
  for (const page of [bob, fan]) await expect(verdict(page)).toContainText("Ann wins the match!");
  for (const page of [ann, bob, fan]) await expect(page.getByText("Verified fair")).toBeVisible();

  await button(ann, "Play again").click();
  await expect(prompt(bob)).toHaveText("Ann wants to play again");
  await button(bob, "Play again").click();
  for (const page of [ann, bob]) await expect(scores(page)).toHaveText(["0", "0"]);
});

for (const level of ["Random", "Expert"]) {
  test(`the ${level.toLowerCase()} computer can be played by keyboard alone`, async ({ visit, server }) => {
    const page = await visit();
    await button(page, `${level} computer`).press("Enter");
    await expect(prompt(page)).toContainText("Your turn!");
    for (let round = 1; !(await button(page, "Play again").isVisible()); round++) {
      await page.keyboard.press(String(1 + (round % 3)));
      await expect(page.locator(".rounds li")).toHaveCount(round);
      await expect(page).toHaveTitle(/Your move|Match over/);
    }
    await expect(page.getByText("Verified fair")).toBeVisible();
    const { games } = await server.guest("");
    const { two } = await games.getMatch({ matchId: page.url().replace(/.*=/, "") });
    expect(/expert/i.test(two?.name ?? "")).toBe(level === "Expert");
    await button(page, "Play again").press("Enter");
    await expect(scores(page)).toHaveText(["0", "0"]);
  });
}

test("a quick match claims no proof, and goes into the history", async ({ visit }) => {
  const [ann, bob] = await Promise.all([visit(), visit()]);
  await start(ann, "Ann", "Quick match", "Spock", "1");
  await start(bob, "Bob", "Quick match", "Spock", "1");
  await expect(ann.locator(".key")).toHaveText([/Rock/, /Paper/, /Scissors/, /Spock/]);
  await Promise.all([move(ann, "Spock"), move(bob, "Paper")]);
  await expect(verdict(ann)).toContainText("Bob wins the match! Paper disproves Spock");
  await expect(ann.locator(".fairness")).toHaveText("The server holds each move until both are in");
  await ann.getByRole("link", { name: "History" }).click();
  await ann.getByRole("link", { name: /Lost Bob Spock · Best of 1 .* 0–1/ }).click();
  await expect(verdict(ann)).toContainText("Bob wins the match!");
});

test("a rated match can be resigned", async ({ visit }) => {
  const [ann, bob] = await Promise.all([visit(), visit()]);
  await Promise.all([start(ann, "Ann", "Rated match"), start(bob, "Bob", "Rated match")]);
  await expect(ann.getByRole("heading", { level: 1 })).toHaveText("Classic · Best of 5 · Rated");
  await button(bob, "Resign").click();
  await bob.getByRole("dialog").getByRole("button", { name: "Resign" }).click();
  await expect(verdict(ann)).toContainText("You win the match! Bob resigned");
});

test("settled ratings reach the leaderboard, and a long history is paged", async ({ visit, server }) => {
  const pair = await Promise.all([server.guest("Ann"), server.guest("Bob")]);
  for (let match = 0; match < 24; match++) {
    const play = async ({ games }: (typeof pair)[0], index: number) => {
      let matchId = "";
      for await (const { kind } of games.join({ opponent: { case: "quick", value: { rated: true } } })) {
        if (kind.case === "matchStarted") matchId = kind.value.matchId;
        if (kind.case !== "roundOpened") continue;
        const value = index === match % 2 ? Gesture.PAPER : Gesture.ROCK;
        await games.submitMove({ matchId, round: kind.value.round, kind: { case: "gesture", value } });
      }
    };
    await Promise.all(pair.map(play));
  }
  await expect.poll(async () => (await pair[0].players.getProfile({})).againstPlayers?.losses).toBe(12);

  const page = await visit(`${server.url}#leaders`);
  await expect(page.getByRole("listitem")).toHaveText([/^1Bob1\d{3}$/, /^2Ann1\d{3}$/]);
  await page.getByRole("radio", { name: "Lizard Spock" }).check();
  await expect(page.getByText("Nobody is ranked yet")).toBeVisible();

  const ann = JSON.stringify({ kind: "guest", token: pair[0].token, name: "Ann" });
  await page.evaluate((stored) => localStorage.setItem("rps.guest", stored), ann);
  await page.getByRole("link", { name: "History" }).click();
  await expect(page.getByText("12–12–0")).toBeVisible();
  await expect(page.getByRole("listitem")).toHaveCount(20);
  await button(page, "Show more").click();
  await expect(page.getByRole("listitem")).toHaveCount(24);
});

test("an invitation knows its owner, and can be withdrawn", async ({ visit }) => {
  const page = await visit();
  await start(page, "Ann", "Invite a friend");
  const link = await page.getByLabel("Invitation link").inputValue();
  await page.goto(link);
  await expect(page).toHaveURL(/#match=/);
  await button(page, "Withdraw").click();
  await page.getByLabel("Got an invitation code?").fill(link.replace(/.*=/, ""));
  await button(page, "Join").click();
  await expect(page.getByRole("heading", { name: "No such invitation" })).toBeVisible();
});

test("the clock ends a match that an opponent has left", async ({ visit, server }) => {
  const { games } = await server.guest("Idler");
  const page = await visit();
  const settings = { moveTime: { seconds: 2n } };
  for await (const { kind } of games.join({ settings, opponent: { case: "invite", value: {} } })) {
    if (kind.case !== "waiting") continue;
    await page.getByLabel("Got an invitation code?").fill(kind.value.inviteCode);
    await button(page, "Join").click();
  }
  await expect(verdict(page)).toContainText("Match called off");
  await expect(page.getByText("Do not trust")).toBeHidden();
});

test("a name stays text", async ({ visit }) => {
  const name = "<img src=x onerror=alert(1)>";
  const [, bob] = await friends(visit, [], name);
  await expect(bob.getByRole("heading", { name })).toBeVisible();
  await expect(bob.locator("main img")).toHaveCount(0);
  await bob.getByRole("link", { name: "Play", exact: true }).click();
  await expect(bob.getByRole("link", { name: `Resume ${name}` })).toBeVisible();
});
