import { expect } from "@playwright/test";
import { acceptChange, button, confirm, dialog, row, test } from "./site";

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
  await page.getByLabel("Discard them").check();
  await confirm(page, "Delete");
  await expect(row(page, "east/2027")).toHaveCount(0);
});

test("a version is deleted only with the changes that were counted", async ({ page, site }) => {
  site.addNotes();
  site.strata("version create field --author ann");
  await site.open("versions");
  await expect(row(page, "field")).toBeVisible();
  site.strata("row set notes A one=11 --version field");
  await button(page, "Delete field").click();
  await expect(dialog(page)).toContainText("of ann");
  await expect(dialog(page).getByRole("img")).toHaveAccessibleName("1 updated");
  await page.getByLabel("Discard them").check();
  site.proxy.beforeNextWrite = () => site.strata("row delete notes B --version field");
  await confirm(page, "Delete");
  await expect(dialog(page).getByRole("img")).toHaveAccessibleName("1 updated, 1 deleted");
  expect(site.notes("field")).toBe("A,11,1 C,1,1 D,1,1");
  await acceptChange(page, "This has changed since you looked");
  await confirm(page, "Delete");
  await expect(row(page, "field")).toHaveCount(0);
});

test("saving one setting leaves the others as a colleague set them", async ({ page, site }) => {
  await site.open("versions");
  const ann = await site.colleague("ann", "versions", "--role admin");
  await button(page, "Settings of north").click();
  await dialog(page).getByLabel("Description").fill("Spring work");
  await button(ann, "Settings of north").click();
  await dialog(ann).getByLabel("Access").selectOption("private");
  await confirm(ann, "Save");
  await expect(row(page, "north-crew")).toContainText("private");
  await confirm(page, "Save");
  await expect(row(ann, "north-crew")).toContainText(/private.*Spring work/);
});

test("reconciling all for one side names the versions that lose edits", async ({ page, site }) => {
  await site.open("versions");
  await button(page, "Reconcile all").click();
  await expect(dialog(page)).toContainText(/study.*Left as it is: 1 conflict/);
  await dialog(page).getByLabel("On a conflict").selectOption("target");
  await expect(dialog(page)).toContainText(/Edits will be lost.*study \(1 conflict\)/);
  await confirm(page, "Reconcile all");
  await expect(page.getByText("Edits were lost in study (1 conflict).")).toBeVisible();
});

test("a limited editor is offered only what it may do", async ({ page, site }) => {
  await site.open("review?version=gone");
  await expect(page.getByText("There is no version gone")).toBeVisible();
  const ann = await site.colleague(
    "ann",
    "map?table=poles&key=P03&at=survey",
    "--role editor --table poles",
  );
  await expect(ann.getByLabel("Chosen row")).toContainText("wood → steel");
  await expect(ann.getByRole("navigation").getByRole("link")).toHaveText([
    "Map",
    "Versions",
    "Review",
    "Conflicts",
  ]);
  await expect(button(ann, "Restore these values")).toHaveCount(0);
});

test("a sign-in link that has been used says so", async ({ page, site }) => {
  const link = await site.serve();
  await page.goto(link);
  await button(page, "Sign out").click();
  await expect(page.getByLabel("Secret")).toBeVisible();
  await page.goto(link);
  await expect(page.getByText("That link has been used")).toBeVisible();
});
