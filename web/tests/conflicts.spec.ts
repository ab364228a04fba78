import { expect } from "@playwright/test";
import { button, confirm, row, test } from "./site";

test("a post meets a conflict, which is resolved and posted", async ({ page, site }) => {
  await site.open("versions");
  await row(page, "study").getByRole("button", { name: "Post" }).click();
  await confirm(page, "Post");
  await expect(page).toHaveURL(/conflicts\?version=study/);
  for (const side of ["ancestor", "edit", "target"]) {
    await expect(page.getByLabel(`Map of the ${side}`).locator("canvas")).toBeVisible();
  }
  await expect(row(page, "geometry")).toContainText(/463049.*463060.*463053/);
  await expect(button(page, "Post")).toBeDisabled();

  await button(page, "Keep target").click();
  await expect(page.getByText("1 of 1 resolved")).toBeVisible();
  await button(page, "Post").click();
  await confirm(page, "Post");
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
