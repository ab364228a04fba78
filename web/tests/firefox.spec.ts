/** The main jobs in a stock Firefox. Playwright needs its own build, so Puppeteer drives this one. */

import { test as base, expect } from "@playwright/test";
import { launch, type Page } from "puppeteer-core";
import { Server } from "./server";

const test = base.extend<{ server: Server; tab: Page }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  server: async ({}, use) => {
    const server = new Server();
    await use(server);
    await server.remove();
  },
  tab: async ({ launchOptions, viewport }, use) => {
    const browser = await launch({
      browser: "firefox",
      executablePath: launchOptions.executablePath,
      extraPrefsFirefox: launchOptions.firefoxUserPrefs,
      defaultViewport: viewport,
    });
    const tab = await browser.newPage();
    const faults: unknown[] = [];
    tab.on("pageerror", (error) => faults.push(error));
    await use(tab);
    await browser.close();
    expect(faults).toEqual([]);
  },
});

/** Clicks the button or link with a text, once it is enabled. An open dialog comes first. */
async function click(tab: Page, text: string) {
  const inReach = "(ancestor::dialog or not(//dialog))";
  const path = `//*[self::button or self::a][normalize-space()="${text}" and ${inReach}]`;
  await tab.locator(`::-p-xpath(${path}[not(@disabled)])`).click();
}

const sees = (tab: Page, text: string | RegExp) =>
  expect.poll(() => tab.evaluate(() => document.body.innerText.replace(/\s+/g, " "))).toMatch(text);

test("a conflict is resolved, and a post waits for a colleague's edit to be seen", async ({
  server,
  tab,
}) => {
  await tab.goto(`${await server.serve()}#/review?version=study`);
  await click(tab, "Resolve 1 conflict");
  await sees(tab, /463049.*463060.*463053/);
  await tab.keyboard.press("t");
  await click(tab, "Review and post");
  await sees(tab, "wood → concrete");
  server.strata("row set poles P01 height=20 --version study");
  await sees(tab, "study has changed since you looked");
  await click(tab, "Continue");
  await click(tab, "Post all");
  await click(tab, "Post");
  await sees(tab, "Posted study to default");
  const merged = { material: "concrete", geometry: "POINT (155123 463053)" };
  expect(server.values("poles", "P05")).toMatchObject(merged);
  expect(server.values("poles", "P01").height).toBe(20);
});

test("a delivery whose answer is lost is committed once, and reverted", async ({ server, tab }) => {
  server.addNotes();
  await tab.goto(`${await server.serve()}#/deliveries`);
  const chooser = await tab.waitForSelector("input[type=file]");
  await chooser?.uploadFile(server.write("notes.csv", "id,one,two\nA,5,5\n"));
  server.proxy.answersToLose = 2;
  await click(tab, "Commit to default");
  await sees(tab, "Committed batch 1 to default: 1 updated.");
  expect(server.strata("batch list").batches).toHaveLength(1);
  await click(tab, "Revert");
  await click(tab, "Revert");
  await sees(tab, "Reverted batch 1");
  expect(server.values("notes", "A").one).toBe(1);
});

test("a row is picked on the map, followed back in time, and restored", async ({ server, tab }) => {
  await tab.goto(`${await server.serve()}#/map?view=18/52.155217/5.388373`);
  await expect(async () => {
    await tab.click(".map canvas");
    await expect
      .poll(() => tab.evaluate(() => location.hash), { timeout: 1500 })
      .toMatch("key=P03");
  }).toPass({ timeout: 45_000 });
  await sees(tab, "material steel");
  await click(tab, "survey");
  await sees(tab, "material wood");
  await click(tab, "Restore these values");
  await click(tab, "Restore");
  await sees(tab, "Restored P03");
  expect(server.values("poles", "P03").material).toBe("wood");
});
