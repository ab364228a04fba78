import { expect } from "@playwright/test";
import { acceptChange, button, confirm, dialog, postAll, row, type Site, test } from "./site";

test("a conflict is resolved, reviewed and posted @main", async ({ page, site }) => {
  await site.open("versions");
  await row(page, "study").getByRole("link", { name: "Review and post" }).click();
  await expect(button(page, "Post all")).toBeDisabled();
  await page.getByRole("link", { name: "Resolve 1 conflict" }).click();
  await expect(page).toHaveURL(/conflicts\?version=study/);
  for (const side of ["ancestor", "edit", "target"]) {
    await expect(page.getByLabel(`Map of the ${side}`).locator("canvas")).toBeVisible();
  }
  await expect(row(page, "geometry")).toContainText(/463049.*463060.*463053/);
  await expect(button(page, "Review and post")).toBeDisabled();

  await button(page, "Keep target").click();
  await expect(page.getByText("1 of 1 resolved")).toBeVisible();
  await button(page, "Review and post").click();
  await postAll(page);
  await expect(page.getByText("Posted study to default")).toBeVisible();
  const merged = { material: "concrete", geometry: "POINT (155123 463053)" };
  expect(site.values("poles", "P05")).toMatchObject(merged);
});

test("a clash of names is decided apart from the rows", async ({ page, site }) => {
  site.strata("table alter poles --rename-column height:metres --version study");
  site.strata("table alter poles --rename-column height:length");
  await site.open("conflicts?version=study");
  await expect(page.getByRole("heading", { name: "poles metres" })).toBeVisible();
  await page.keyboard.press("e");
  await confirm(page, "Keep");
  await expect(page.getByText("1 of 2 resolved")).toBeVisible();
});

test("conflicts are decided by cell, by keyboard and all at once", async ({ page, site }) => {
  const keys = ["A", "B", "C", "D", "E"];
  const file = (side: string) =>
    site.write(
      "notes.csv",
      `id,one,two\n${keys.map((key) => `${key},${side},${side}\n`).join("")}`,
    );
  site.strata("import --key id", file("ancestor"));
  site.strata("version create desk");
  site.strata("import --version desk", file("edit"));
  site.strata("import", file("target"));
  await site.open("conflicts?version=desk");

  await page.getByLabel("Keep the edit’s one").click();
  await expect(page.getByLabel("Keep the edit’s one")).toBeChecked();
  for (const key of ["Shift+T", "a", "j", "e"]) await page.keyboard.press(key);
  await expect(page.getByText("3 of 5 resolved")).toBeVisible();
  await page.keyboard.press("n");
  await expect(page.getByRole("heading", { name: "notes C" })).toBeVisible();
  await button(page, "Decide all…").click();
  await page.getByRole("dialog").getByLabel("Keep").selectOption("target");
  await confirm(page, "Decide all");
  await button(page, "Reconcile").click();
  await confirm(page, "Reconcile");
  await expect(page.getByText("desk has no conflicts")).toBeVisible();

  const kept = keys.map((key) => Object.values(site.values("notes", key, "desk")).join());
  expect(kept).toEqual([
    "A,edit,target",
    "B,ancestor,ancestor",
    "C,target,target",
    "D,edit,edit",
    "E,target,target",
  ]);
});

/** Makes the version and its parent disagree about the cell `one` of some rows. */
function clash(site: Site, ...keys: string[]) {
  for (const key of keys) {
    site.strata(`row set notes ${key} one=11 --version desk`);
    site.strata(`row set notes ${key} one=22`);
  }
}

test("a choice is not kept for values that came after it was made", async ({ page, site }) => {
  site.addNotes();
  clash(site, "A");
  await site.open("conflicts?version=desk");
  await expect(row(page, "one")).toContainText("11");
  site.proxy.beforeNextWrite = () => site.strata("row set notes A one=999 --version desk");
  await button(page, "Keep edit").click();
  await expect(row(page, "one")).toContainText("999");
  await expect(button(page, "Keep edit")).toBeDisabled();
  await page.keyboard.press("e");
  await acceptChange(page, "This conflict has changed");
  expect(site.strata("version list").versions).toContainEqual(
    expect.objectContaining({ name: "desk", conflicts: 1 }),
  );
});

test("two people decide side by side, and neither overrules the other @main", async ({
  page,
  site,
}) => {
  site.addNotes();
  clash(site, "A", "B", "C");
  await site.open("conflicts?version=desk");
  const ann = await site.colleague("ann", "conflicts?version=desk&n=2");
  await button(ann, "Keep target").dblclick();
  await expect(ann.getByText("1 of 3 resolved")).toBeVisible();
  await button(page, "Keep edit").click();
  await expect(ann.getByText("2 of 3 resolved")).toBeVisible();

  await button(page, "Decide all…").click();
  await dialog(page).getByLabel("Keep").selectOption("ancestor");
  await button(ann, "Keep edit").click();
  await expect(dialog(page)).toContainText("This has changed since you looked");
  await expect(button(page, "Decide all")).toBeDisabled();
  await confirm(page, "Cancel");
  await button(page, "Review and post").click();
  await expect(row(page, "Updated")).toHaveText([/A.*22 → 11/, /C.*22 → 11/]);
  await postAll(page);
  expect(site.notes()).toBe("A,11,1 B,22,1 C,11,1 D,1,1");
});

test("a choice does not overwrite one that another made while it was shown", async ({
  page,
  site,
}) => {
  site.addNotes();
  clash(site, "A", "B");
  await site.open("conflicts?version=desk");
  await expect(button(page, "Keep target")).toBeEnabled();
  const ann = await site.colleague("ann", "conflicts?version=desk");
  await button(ann, "Keep edit").click();
  await expect(page.getByText("1 of 2 resolved")).toBeVisible();
  await button(page, "Keep target").click();
  await expect(page.getByText("Your choice was not kept")).toBeVisible();
});

test("a conflict that a choice uncovers stays open, and shows what it removes", async ({
  page,
  site,
}) => {
  site.strata("import --key id", site.write("notes.csv", "id,one,two\nA,1,1\n"));
  site.strata("table alter notes --unique one");
  site.strata("version create desk");
  clash(site, "A");
  site.strata("row insert notes id=B one=11 two=5");
  await site.open("conflicts?version=desk");
  await button(page, "Decide all…").click();
  await expect(dialog(page)).toContainText("1 conflict will still be open");
  await confirm(page, "Decide all");
  await expect(page.getByText("1 of 2 resolved")).toBeVisible();

  await page.keyboard.press("n");
  await expect(page.getByText("constraint", { exact: true })).toBeVisible();
  await button(page, "Keep edit").click();
  await expect(dialog(page)).toContainText(/Deleted notes B/);
  await confirm(page, "Keep");
  await button(page, "Review and post").click();
  await expect(row(page, "Deleted")).toContainText("B");
  await postAll(page);
  expect(site.notes()).toBe("A,11,1");
});

test("keeping a dropped column's side says what goes", async ({ page, site }) => {
  site.addNotes();
  site.strata("table alter notes --drop-column two --version desk");
  site.strata("row set notes B two=77");
  await site.open("conflicts?version=desk");
  await button(page, "Keep edit").click();
  await expect(dialog(page).getByLabel("What this will do")).toContainText("column two dropped");
});
