import { execSync } from "node:child_process";
import { defineConfig } from "@playwright/test";

export default defineConfig({
  testDir: "tests",
  fullyParallel: true,
  forbidOnly: true,
  workers: 2,
  timeout: 90_000,
  expect: { timeout: 20_000 },
  reporter: "list",
  use: {
    reducedMotion: "reduce",
    launchOptions: {
      executablePath: process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim(),
      // Browsers trust 127.0.0.1. Under this name the page gets only what it would on a LAN.
      args: ["--host-resolver-rules=MAP rps.test 127.0.0.1", "--no-proxy-server", "--disable-gpu"],
    },
  },
});
