import { expect, type Page } from "@playwright/test";
import { button, confirm, row, test } from "./site";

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

test("a delivery is rejected, corrected, committed and reverted", async ({ page, site }) => {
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
  await expect(counts("rejects those that exist")).toHaveText(["1", "0", "0", "1"]);
  await expect(counts("Fills the gaps in existing rows")).toHaveText(["0", "1", "1", "0"]);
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
