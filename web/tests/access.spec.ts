import { AxeBuilder } from "@axe-core/playwright";
import { expect } from "@playwright/test";
import { button, move, start, test } from "./fixtures";

for (const colorScheme of ["light", "dark"] as const) {
  test(`the ${colorScheme} page fits a small phone and passes axe`, async ({ visit, server }) => {
    const page = await visit(server.url, { colorScheme, viewport: { width: 320, height: 640 } });
    const check = async () => {
      const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
      expect(violations.map(({ id, nodes }) => [id, nodes.map((node) => node.html)])).toEqual([]);
      expect(await page.evaluate(() => document.body.scrollWidth)).toBe(320);
    };
    await expect(button(page, "Quick match")).toBeVisible();
    await check();
    await start(page, "W".repeat(32), "Expert computer", "Lizard Spock", "9");
    await move(page, "Lizard");
    await expect(page.getByText("Verified fair")).toBeVisible();
    for (const summary of await page.locator("summary").all()) await summary.click();
    await check();
  });
}
