import { expect, type Page } from "@playwright/test";
import { button, confirm, dialog, row, test } from "./site";

const entry = (page: Page, text: string) =>
  page.getByLabel("Chosen row").getByRole("listitem").filter({ hasText: text }).getByRole("button");

const one = (page: Page) => page.getByLabel("Chosen row").getByRole("definition").nth(1);

test("a state is reached by its own time or by a marker, and Back undoes the step", async ({
  page,
  site,
}) => {
  site.addNotes();
  site.strata("marker create first");
  const { state } = site.strata("row set notes A one=2");
  site.strata("marker create second");
  // The next state has to lie in another second.
  await page.waitForTimeout(1000);
  site.strata("row set notes A one=3");
  const { moment } = site.strata("log").states.find(({ id }: { id: number }) => id === state);
  await site.open("map?table=notes&key=A");
  await button(page, "Go to a date and time").click();
  await dialog(page).getByLabel("Date and time").fill(moment.slice(0, 19).replace(/:00$/, ""));
  await confirm(page, "Go");
  await expect(one(page)).toHaveText("2");
  await button(page, "Earlier").click();
  await expect(one(page)).toHaveText("1");
  await page.goBack();
  await expect(one(page)).toHaveText("2");

  await page.getByTitle(/, first|first, /).click();
  await dialog(page).getByLabel("Marker").selectOption("first");
  await confirm(page, "Go");
  await expect(one(page)).toHaveText("1");
});

test("a deleted row is found, and restored from before its deletion", async ({ page, site }) => {
  site.addNotes();
  site.strata("row delete notes B");
  await site.open("map?table=notes");
  await button(page, "Find a deleted row").click();
  await dialog(page).getByRole("link", { name: "1 row" }).click();
  await row(page, "Deleted").click();
  await page.getByRole("link", { name: "History of this row" }).click();
  await entry(page, "Inserted").click();
  await button(page, "Restore these values").click();
  await expect(dialog(page)).toContainText("Inserted notes B");
  await confirm(page, "Restore");
  await expect(page.getByText("Restored B: 1 inserted.")).toBeVisible();

  await entry(page, "Deleted").click();
  await expect(page.getByText("This row does not exist at this moment")).toBeVisible();
  await expect(button(page, "Restore these values")).toHaveCount(0);
});

test("a row is restored from far back, across a rename of its table", async ({ page, site }) => {
  site.addNotes();
  site.strata("marker create start");
  for (let value = 2; value < 30; value++) site.strata(`row set notes A one=${value}`);
  site.strata("table alter notes --rename memos");
  await site.open("map?table=memos&key=A");
  await entry(page, "27 → 28").click();
  await expect(one(page)).toHaveText("28");
  await page.getByTitle("survey, start").click();
  await dialog(page).getByLabel("Marker").selectOption("start");
  await confirm(page, "Go");
  await expect(one(page)).toHaveText("1");
  await button(page, "Restore these values").click();
  await confirm(page, "Restore");
  await expect(page.getByText("Restored A: 1 updated.")).toBeVisible();
  expect(site.values("memos", "A").one).toBe(1);
  await expect(entry(page, "29 → 1")).toBeVisible();
});

test("an entry that a reconcile brought shows its own values", async ({ page, site }) => {
  site.addNotes();
  site.strata("row set notes B one=5 --version desk");
  site.strata("row set notes A one=2");
  site.strata("row set notes A one=3");
  site.strata("reconcile desk");
  await site.open("map?version=desk&table=notes&key=A");
  await entry(page, "1 → 2").click();
  await expect(one(page)).toHaveText("2");
  await page.goBack();
  await entry(page, "2 → 3").first().click();
  await expect(one(page)).toHaveText("3");
});
