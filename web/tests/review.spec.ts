import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { acceptChange, button, confirm, dialog, pickCentre, postAll, row, test } from "./site";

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
  site.proxy.beforeNextWrite = () => site.strata("row set poles P01 height=20 --version study");
  await confirm(page, "Post");
  await expect(dialog(page)).toContainText("This has changed since you looked");
  await confirm(page, "Cancel");
  await expect(row(page, "P01")).toContainText("9 → 20");
  await expect(button(page, "Post all")).toBeDisabled();
  await acceptChange(page, "study has changed since you looked. 1 updated");
  await postAll(page);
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

test("ticks outlast a conflict, but not a colleague's edit of their rows @main", async ({
  page,
  site,
}) => {
  site.addNotes();
  for (const key of "ABC") site.strata(`row set notes ${key} one=11 --version desk`);
  await site.open("review?version=desk");
  for (const key of "AB") await page.getByLabel(`Select ${key}`, { exact: true }).check();

  site.strata("row delete notes B --version desk --author ann");
  await acceptChange(page, "No longer ticked: notes B.");
  await expect(row(page, "Deleted").getByRole("checkbox")).not.toBeChecked();

  site.strata("row set notes C one=22");
  await page.getByRole("link", { name: "Resolve 1 conflict" }).click();
  await button(page, "Keep edit").click();
  site.strata("row delete notes D --version desk --author ann");
  await button(page, "Review and post").click();
  await acceptChange(page, "desk has changed since you looked. 1 deleted");
  await button(page, "Post 1 selected").click();
  await confirm(page, "Post");
  await expect(page.getByText("Posted desk to default: 1 updated.")).toBeVisible();
  expect(site.notes()).toBe("A,11,1 B,1,1 C,22,1 D,1,1");
  await expect(button(page, "Post all")).toBeEnabled();
});

test("a ticked row whose change is resolved away is not posted", async ({ page, site }) => {
  site.addNotes();
  for (const key of "AB") site.strata(`row set notes ${key} one=11 --version desk`);
  await site.open("review?version=desk");
  await page.getByLabel("Select A", { exact: true }).check();
  site.strata("row set notes A one=22");
  await page.getByRole("link", { name: "Resolve 1 conflict" }).click();
  await button(page, "Keep target").click();
  await button(page, "Review and post").click();
  await acceptChange(page, "No longer ticked: notes A.");
  await expect(row(page, "Updated")).toHaveText([/B/]);
});

test("a post does not go to another parent than the one reviewed", async ({ page, site }) => {
  site.addNotes();
  site.strata("version create kid --from desk");
  site.strata("row set notes A one=11 --version kid");
  await site.open("review?version=kid");
  await button(page, "Post all").click();
  await expect(dialog(page)).toContainText("Writes to desk");
  site.proxy.beforeNextWrite = () => site.strata("version delete desk");
  await confirm(page, "Post");
  await confirm(page, "Cancel");
  await acceptChange(page, "It now posts to default, not to desk.");
  expect(site.values("notes", "A").one).toBe(1);
});

test("a post whose answer is lost is sent again, and reported once", async ({ page, site }) => {
  site.addNotes();
  site.strata("row set notes A one=11 --version desk");
  await site.open("review?version=desk");
  site.proxy.answersToLose = 2;
  await postAll(page);
  await expect(page.getByText("Posted desk to default: 1 updated.")).toBeVisible();
  expect(site.proxy.writes).toHaveLength(3);
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("a dropped table and its namesake each have their own rows", async ({ page, site }) => {
  site.addNotes();
  site.strata("table drop notes --version desk");
  site.strata("import --key code --version desk", site.write("notes.csv", "code\n7\n"));
  await site.open("review?version=desk");
  await page.getByRole("button", { name: "notes 1 inserted" }).click();
  await expect(row(page, "Inserted")).toHaveCount(1);
  await page.getByRole("button", { name: "notes dropped" }).click();
  await expect(row(page, "Deleted")).toHaveCount(4);
  await expect(row(page, "Inserted")).toHaveCount(0);
});
