import { createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { button, move, prompt, start, test } from "./fixtures";
import type { Server } from "./server";

const SECRET = "a secret that is long enough for HS256";

function jwt(name: string, secret = SECRET): string {
  const parts = [{ alg: "HS256" }, { sub: name, name, exp: Math.floor(Date.now() / 1000) + 3600 }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", secret).update(signed).digest("base64url")}`;
}

async function restartWithLogins(server: Server, guests: string): Promise<void> {
  const file = test.info().outputPath("secret");
  writeFileSync(file, SECRET);
  await server.kill();
  await server.start(["--store", "memory", "--guests", guests, "--jwt-secret-file", file]);
}

test("a guest whom the server has forgotten is told, and can play on", async ({ visit, server }) => {
  const page = await visit();
  await start(page, "Ann", "Random computer");
  await expect(prompt(page)).toContainText("Your turn!");
  await server.kill();
  await server.start(["--store", "memory"]);
  await expect(page.getByText("This server no longer knows Ann")).toBeVisible();
  await page.getByRole("link", { name: "Back to the start" }).click();
  await button(page, "Random computer").click();
  await expect(page.getByRole("heading", { name: "Ann (you)" })).toBeVisible();
});

test("a server without guests says so, and takes a login", async ({ visit, server }) => {
  await restartWithLogins(server, "off");
  const page = await visit();
  await start(page, "Ann", "Random computer");
  await expect(page.getByText("This server takes no guests")).toBeVisible();
  await page.goto(`${server.url}#login=${jwt("Carol")}`);
  await button(page, "Sign in").click();
  expect(page.url()).not.toContain("login");
  await button(page, "Random computer").click();
  await expect(page.getByRole("heading", { name: "Carol (you)" })).toBeVisible();
});

test("a login link needs consent, and never costs the guest", async ({ visit, server }) => {
  await restartWithLogins(server, "casual");
  const page = await visit();
  const player = page.locator(".nameplate strong");
  await start(page, "Ann", "Rated match");
  await expect(page.getByText("Rated matches need a login on this server")).toBeVisible();

  await page.goto(`${server.url}#login=${(await server.guest("Mallory")).token}`);
  await expect(page.getByText("does not hold a JWT")).toBeVisible();
  await page.goto(`${server.url}#login=${jwt("Mallory", "another secret")}`);
  await expect(page.locator("main")).toContainText(/token/);
  await page.goto(`${server.url}#login=${jwt("Mallory")}`);
  await page.getByRole("dialog", { name: "Sign in as Mallory?" }).getByRole("button", { name: "Cancel" }).click();
  await expect(player).toHaveText("Ann");

  await page.goto(`${server.url}#login=${jwt("Carol")}`);
  await button(page, "Sign in").click();
  await expect(player).toHaveText("Carol");
  await button(page, "Sign out").click();
  await expect(player).toHaveText("Ann");
});

test("a browser that blocks storage is warned, and can still play", async ({ visit }) => {
  const page = await visit();
  await page.evaluate(() => {
    Storage.prototype.setItem = () => {
      throw new DOMException("blocked", "SecurityError");
    };
  });
  await start(page, "Ann", "Random computer");
  await move(page, "Rock");
  await expect(page.getByText("Verified fair")).toBeVisible();
  await expect(page.getByText("will not let the game save anything")).toBeVisible();
});
