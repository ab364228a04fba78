import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { button, confirm, pickCentre, row, test } from "./site";

test("a version is reviewed on the map, and posted in two parts", async ({ page, site }) => {
  site.strata("resolve study --keep edit");
  site.strata("reconcile study");
  // The camera is on pole P42, which only the version has.
  await site.open("review?version=study&view=18/52.156026/5.390740");
  await pickCentre(page, "P42");
  await expect(page.getByLabel("Chosen change")).toContainText("Inserted");
  await expect(row(page, "P42")).toHaveAttribute("aria-selected", "true");
  await expect(row(page, "P05")).toContainText("wood → concrete");
  await expect(row(page, "Deleted")).toHaveCount(2);

  await button(page, "Download").click();
  await page.getByRole("dialog").getByLabel("Format").first().selectOption("csv");
  await page.getByRole("dialog").getByLabel("Tables").selectOption("poles");
  const download = page.waitForEvent("download");
  await confirm(page, "Download");
  expect(readFileSync(await (await download).path(), "utf8").match(/INSERT/g)).toHaveLength(3);

  await page.getByLabel("Select P41").check();
  await page.getByLabel("Select all of lines").check();
  await button(page, "Post 3 selected").click();
  await confirm(page, "Post");
  await expect(page.getByText("Posted study to default: 2 inserted, 1 updated.")).toBeVisible();
  expect(site.strata("diff default study")).toMatchObject({ inserted: 4, updated: 2, deleted: 2 });

  // An edit that comes after the review is not posted unseen.
  await expect(row(page, "P41")).toHaveCount(0);
  await button(page, "Post all").click();
  site.strata("row set poles P01 height=20 --version study");
  await confirm(page, "Post");
  await expect(page.getByRole("alert")).toContainText("study has changed since you looked");
  await confirm(page, "Cancel");
  await expect(row(page, "P01")).toContainText("9 → 20");
  await button(page, "Post all").click();
  await confirm(page, "Post");
  await expect(page.getByText("study has nothing to post")).toBeVisible();
  expect(site.values("poles", "P01").height).toBe(20);
});

test("a long difference without shapes scrolls to its last row", async ({ page, site }) => {
  // More rows than a browser has pixels for in one element.
  const ids = Array.from({ length: 300_000 }, (_, index) => index + 1);
  site.strata("version create bulk");
  site.strata("import --key id --version bulk", site.write("many.csv", `id\n${ids.join("\n")}\n`));
  await site.open("review?from=default&to=bulk");
  const grid = page.getByRole("grid");
  await expect(grid.getByRole("gridcell", { name: "1", exact: true })).toBeInViewport();
  await grid.evaluate((element) => element.scrollTo(0, element.scrollHeight));
  await expect(row(page, "300000")).toBeInViewport({ ratio: 0.9 });
  await grid.press("Home");
  await expect(page).toHaveURL(/key=1$/);
});

test("versions are created, reconciled and deleted", async ({ page, site }) => {
  await site.open("versions");
  await expect(row(page, "study")).toContainText("1 conflict");
  await button(page, "New version").click();
  await page.getByRole("dialog").getByLabel("Name").fill("east/2027");
  await confirm(page, "Create");
  await expect(row(page, "east/2027")).toContainText("Up to date");

  site.strata("row set poles P01 height=20");
  site.strata("row set poles P02 height=21 --version east/2027");
  await button(page, "Reconcile all").click();
  await confirm(page, "Reconcile all");
  await expect(page.getByText("Conflicts stopped study.")).toBeVisible();
  expect(site.values("poles", "P01", "east/2027").height).toBe(20);

  await button(page, "Delete east/2027").click();
  await page.getByLabel("Discard its 1 unposted change").check();
  await confirm(page, "Delete");
  await expect(row(page, "east/2027")).toHaveCount(0);
});
