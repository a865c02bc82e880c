import { type BrowserContext, type BrowserContextOptions, expect, type Page, test as base } from "@playwright/test";
import { Server } from "./server";

/** Opens the page in a browser profile of its own. */
type Visit = (url?: string, options?: BrowserContextOptions) => Promise<Page>;

export const test = base.extend<{ server: Server; visit: Visit }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
  server: async ({}, use, info) => {
    const server = new Server(info.outputPath("store"));
    await server.start();
    await use(server);
    await server.kill();
  },
  visit: async ({ browser, server }, use) => {
    const contexts: BrowserContext[] = [];
    const problems: string[] = [];
    await use(async (url = server.url, options) => {
      const context = await browser.newContext(options);
      contexts.push(context);
      context.on("weberror", (error) => problems.push(error.error().message));
      context.on("console", (message) => {
        if (/Content Security Policy|Trusted/.test(message.text())) problems.push(message.text());
      });
      context.on("request", (request) => {
        if (!request.url().startsWith(server.url)) problems.push(`loaded ${request.url()}`);
      });
      const page = await context.newPage();
      await page.goto(url);
      return page;
    });
    await Promise.all(contexts.map((context) => context.close()));
    expect(problems).toEqual([]);
  },
});

export const button = (page: Page, name: string) => page.getByRole("button", { name });
export const verdict = (page: Page) => page.locator(".verdict");
export const prompt = (page: Page) => page.locator(".prompt");
export const scores = (page: Page) => page.locator(".score b");

/** Fills in the first screen and picks a way to play. */
export async function start(page: Page, name: string, mode: string, ...choices: string[]): Promise<void> {
  await page.getByLabel("Your name").fill(name);
  for (const choice of choices) await page.getByRole("radio", { name: choice, exact: true }).check();
  await button(page, mode).click();
}

/** Two browsers in round 1 of an invitation. */
export async function friends(visit: Visit, choices: string[] = [], name = "Ann"): Promise<[Page, Page]> {
  const ann = await visit();
  await start(ann, name, "Invite a friend", ...choices);
  const bob = await visit(await ann.getByLabel("Invitation link").inputValue());
  await start(bob, "Bob", "Accept the challenge");
  for (const page of [ann, bob]) await expect(prompt(page)).toHaveText("Make your move");
  return [ann, bob];
}

export async function move(page: Page, gesture: string): Promise<void> {
  await button(page, gesture).click();
}
