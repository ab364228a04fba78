import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { defineConfig } from "@playwright/test";

/** The first of some programs that is on PATH. */
function find(...names: string[]) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
}

const chromium = process.env.CHROMIUM ?? find("chromium");
if (!chromium) throw new Error("Put chromium on PATH, or set CHROMIUM to a browser.");

const inChromium = {
  launchOptions: {
    executablePath: chromium,
    args: [
      ...["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic"],
      ...["--no-first-run", "--disable-background-networking", "--disable-component-update"],
      "--disable-sync",
    ],
  },
};

const inFirefox = {
  launchOptions: {
    executablePath: process.env.FIREFOX ?? find("firefox-esr", "firefox"),
    // Firefox's own background requests need a name looked up. The tests use only 127.0.0.1.
    firefoxUserPrefs: { "network.dns.disabled": true },
  },
};

export default defineConfig({
  testDir: "tests",
  workers: 1,
  forbidOnly: !!process.env.CI,
  timeout: 120_000,
  expect: { timeout: 20_000 },
  reporter: "list",
  use: {
    viewport: { width: 1100, height: 680 },
    locale: "en-GB",
    timezoneId: "UTC",
    screenshot: "only-on-failure",
    actionTimeout: 20_000,
  },
  projects: [
    { name: "chromium", testIgnore: "firefox.spec.ts", use: inChromium },
    { name: "deployed", grep: /@main/, use: { ...inChromium, ignoreHTTPSErrors: true } },
    { name: "firefox", testMatch: "firefox.spec.ts", use: inFirefox },
  ],
});
