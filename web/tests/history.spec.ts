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

  await page.getByTitle("first, second").click();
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
