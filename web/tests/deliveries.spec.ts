import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, type Page } from "@playwright/test";
import { acceptChange, button, confirm, dialog, row, type Site, test } from "./site";

async function drop(page: Page, name: string, text: string) {
  const dataTransfer = await page.evaluateHandle(
    ([name, text]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([text], name));
      return transfer;
    },
    [name, text],
  );
  await page.getByLabel("New delivery").dispatchEvent("drop", { dataTransfer });
}

test("a delivery is rejected, corrected, committed and reverted @main", async ({ page, site }) => {
  site.strata("format add wells");
  const header = "sys_loc_code,total_depth,driller\n";
  site.strata("load", site.write("first.wells.csv", `${header}MW-01,,North\n`));
  await site.open("deliveries");

  await drop(page, "second.wells.csv", `${header}MW-01,30,South\nMW-02,deep,South\n`);
  const error = page.getByRole("grid", { name: "check errors" }).getByRole("row").nth(1);
  await expect(error.getByRole("gridcell")).toContainText([
    "second.wells.csv",
    "3",
    "total_depth",
    "deep",
  ]);
  await expect(button(page, "Commit to default")).toBeDisabled();

  const corrected = site.write("second.wells.csv", `${header}MW-01,30,South\nMW-02,25,South\n`);
  await page.getByLabel("Choose another file").setInputFiles(corrected);
  const counts = (meaning: string) => row(page, meaning).getByRole("cell");
  await expect(counts("rejects those that exist")).toHaveText(["1", "0", "0", "0", "1"]);
  await expect(counts("Fills the gaps in existing rows")).toHaveText(["0", "1", "0", "1", "0"]);
  expect(site.strata("batch list").batches).toHaveLength(1);

  await page.getByLabel("fills the gaps in the others").check();
  await button(page, "Commit to default").click();
  await expect(
    page.getByText("Committed batch 2 to default: 1 inserted, 1 updated."),
  ).toBeVisible();
  expect(site.values("wells", "MW-01")).toMatchObject({ total_depth: 30, driller: "North" });

  await row(page, "second.wells.csv").getByRole("button", { name: "Revert" }).click();
  await confirm(page, "Revert");
  await expect(row(page, "second.wells.csv").first()).toContainText("reverted");
  expect(site.values("wells", "MW-01").total_depth).toBeNull();
});

test("loose files are one package", async ({ page, site }) => {
  site.strata("format add wells");
  await site.open("deliveries");
  await page
    .getByLabel("Choose a file")
    .setInputFiles([
      site.write("wells.csv", "sys_loc_code,driller\nMW-01,North\n"),
      site.write("água.water_levels.csv", "MW-01,2020-03-01 09:00,3.1,m,no,\n"),
    ]);
  await button(page, "Commit to default").click();
  await expect(page.getByText("Committed batch 1 to default: 2 inserted.")).toBeVisible();
  await expect(page.getByText("água.water_levels.csv").first()).toBeVisible();
});

const choose = (page: Page, site: Site, rows: string) =>
  page
    .getByLabel(/Choose (a|another) file/)
    .setInputFiles(site.write("notes.csv", `id,one,two\n${rows}\n`));

test("a package does not overwrite a row that came after its preview", async ({ page, site }) => {
  site.addNotes();
  await site.open("deliveries");
  await choose(page, site, "E,5,5");
  const chosen = row(page, "overwrites the others, except").getByRole("cell");
  await expect(chosen).toHaveText(["1", "0", "0", "0", "0"]);
  site.strata("row insert notes id=E one=9 two=9");
  await expect(page.getByText("default has been edited since this preview")).toBeVisible();
  await button(page, "Commit to default").click();
  await expect(chosen).toHaveText(["0", "1", "0", "0", "0"]);
  await expect(button(page, "Commit to default")).toBeDisabled();
  expect(site.values("notes", "E").one).toBe(9);
  await acceptChange(page, "Nothing was committed");
  await button(page, "Commit to default").click();
  await expect(page.getByText(/Committed batch . to default: 1 updated/)).toBeVisible();
});

test("a package whose answers are lost is one batch @main", async ({ page, site }) => {
  site.addNotes();
  await site.open("deliveries");
  await choose(page, site, "A,5,5");
  site.proxy.answersToLose = Infinity;
  await button(page, "Commit to default").click();
  await expect(page.getByText("this may or may not have been done")).toBeVisible();
  site.strata("row set notes A one=9");
  site.proxy.answersToLose = 0;
  await button(page, "Commit to default").click();
  await expect(page.getByText("Committed batch 1 to default: 1 updated.")).toBeVisible();
  expect(site.strata("batch list").batches).toHaveLength(1);
  expect(site.values("notes", "A")).toMatchObject({ one: 9, two: 5 });
});

test("a waiting package keeps to its version, and the next one starts afresh", async ({
  page,
  site,
}) => {
  site.addNotes();
  site.strata("format add wells");
  await site.open("versions");
  const ann = await site.colleague("ann", "deliveries?version=desk");
  await choose(ann, site, "A,5,5");
  await expect(button(ann, "Commit to desk")).toBeEnabled();
  await button(page, "Settings of desk").click();
  await dialog(page).getByLabel("Access").selectOption("protected");
  await confirm(page, "Save");
  await expect(ann.getByText("You may not edit desk")).toBeVisible();
  await expect(button(ann, "Commit to desk")).toBeDisabled();

  await ann.getByLabel("Into version").selectOption("default");
  await ann.getByLabel("Facility").fill("NORTH");
  await drop(ann, "17.SOUTH.wells.csv", "sys_loc_code\nMW-01\n");
  await expect(ann.getByLabel("Facility")).toHaveValue("");
  await expect(ann.getByRole("combobox", { name: "Format" })).toContainText("Detected: wells");
});

test("an export that clashes with later work is settled by an option", async ({ page, site }) => {
  site.addNotes();
  site.strata("export notes out.gpkg");
  execFileSync("ogrinfo", ["out.gpkg", "-sql", "UPDATE notes SET one = 5 WHERE id = 'A'"], {
    cwd: site.folder,
  });
  site.strata("row set notes A one=9");
  await site.open("deliveries");
  await page.getByLabel("Choose a file").setInputFiles(join(site.folder, "out.gpkg"));
  await page.getByLabel("Edits that clash with later work").selectOption("edit");
  await button(page, "Commit to default").click();
  await expect(page.getByText(/Committed batch . to default: 1 updated/)).toBeVisible();
  expect(site.values("notes", "A").one).toBe(5);
});

test("a folder loads, and a file that is saved after it was chosen says so", async ({
  page,
  site,
}) => {
  site.addNotes();
  await site.open("deliveries");
  await choose(page, site, "A,5,5");
  await expect(button(page, "Commit to default")).toBeEnabled();
  site.write("notes.csv", "id,one,two\nA,66,66\n");
  await button(page, "Commit to default").click();
  await expect(page.getByText("notes.csv has been changed or moved")).toBeVisible();

  mkdirSync(join(site.folder, "spring"));
  site.write("spring/notes.csv", "id,one,two\nE,7,7\n");
  // Only the browser itself can drop a real folder.
  const browser = await page.context().newCDPSession(page);
  const { x, y } = (await page.getByText("Choose another file").boundingBox()) ?? { x: 0, y: 0 };
  const data = { items: [], files: [join(site.folder, "spring")], dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"] as const)
    await browser.send("Input.dispatchDragEvent", { type, x: x - 20, y, data });
  await expect(page.getByRole("heading", { name: "spring.zip" })).toBeVisible();
  await button(page, "Commit to default").click();
  await expect(page.getByText("to default: 1 inserted.")).toBeVisible();
});

test("a revert says what it keeps, and is done once", async ({ page, site }) => {
  site.addNotes();
  const file = site.write("notes.csv", "id,one\nA,5\nB,5\n");
  site.strata("load", file);
  site.strata("row set notes A two=9");
  site.strata("load --version desk", file);
  site.strata("version delete desk --force");
  await site.open("deliveries");
  await expect(row(page, "turned down").getByRole("button", { name: "Revert" })).toHaveCount(0);
  const ann = await site.colleague("ann", "deliveries");
  for (const each of [page, ann]) {
    await row(each, "committed, posted").getByRole("button", { name: "Revert" }).click();
    await expect(dialog(each)).toContainText("Stopped by 1 conflict: notes A");
  }
  await dialog(page).getByLabel("Where there is later work").selectOption("target");
  await expect(dialog(page)).toContainText("1 row edited since");
  await dialog(ann).getByLabel("What counts as later work").selectOption("attribute");
  await confirm(ann, "Revert");
  await expect(ann.getByText("Reverted batch 1 in default: 2 updated.")).toBeVisible();
  site.strata("load", file);
  await expect(dialog(page).getByRole("alert")).toContainText("reverted in default already");
  await expect(dialog(page).getByRole("button", { name: "Revert" })).toBeDisabled();
  expect(site.notes()).toBe("A,5,9 B,5,1 C,1,1 D,1,1");
});

test("every rejected row can be saved after the commit", async ({ page, site }) => {
  const keys = Array.from({ length: 150 }, (_, index) => `K${index}`);
  site.addNotes(keys);
  await site.open("deliveries");
  await choose(page, site, [...keys, "new"].map((key) => `${key},5,5`).join("\n"));
  await page.getByLabel("rejects those that exist").check();
  await button(page, "Commit to default").click();
  const download = page.waitForEvent("download");
  await page
    .getByRole("table", { name: "Batches" })
    .getByRole("button", { name: "Save as CSV" })
    .click();
  expect(readFileSync(await (await download).path(), "utf8").match(/notes\.csv/g)).toHaveLength(
    150,
  );
});
