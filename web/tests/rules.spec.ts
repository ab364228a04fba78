import { expect } from "@playwright/test";
import { button, confirm, dialog, postAll, test } from "./site";

const square = (x: number) =>
  `POLYGON((${x} 463000, ${x + 40} 463000, ${x + 40} 463040, ${x} 463040, ${x} 463000))`;

test("a post into an overlap is stopped, and shown on the map", async ({ page, site }) => {
  const file = site.write("plots.csv", `id,geometry\nA,"${square(155000)}"\n`);
  site.strata("import --key id --crs EPSG:28992", file);
  site.strata("rule add apart --no-overlap plots");
  site.strata("version create desk");
  const add = (version: string, id: string, x: number) =>
    site.strata(`sql --version ${version}`, `INSERT INTO plots VALUES ('${id}', '${square(x)}')`);
  add("desk", "B", 155100);
  add("desk", "D", 155300);
  add("default", "C", 155130);

  await site.open("review?version=desk");
  await expect(page.getByRole("alert")).toContainText("would add 1 violation");
  await expect(button(page, "Post all")).toBeDisabled();
  await expect(page.getByLabel("Legend")).toContainText("Violation");
  const violation = page.getByLabel("Violations").getByRole("button");
  await expect(violation).toContainText("plots B and plots C: they overlap, near 155135 463020");

  // Once it is chosen, the map shows it in the colour of violations.
  await violation.click();
  await expect(async () => {
    const canvas = page.getByRole("group", { name: "Map", exact: true });
    const image = await canvas.screenshot({ mask: [page.getByLabel("Legend")], maskColor: "#000" });
    const pixels = await page.evaluate(
      async (bytes) => {
        const bitmap = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
        const pen = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
        pen?.drawImage(bitmap, 0, 0);
        const all = pen?.getImageData(0, 0, bitmap.width, bitmap.height).data.buffer;
        return new Uint32Array(all ?? []).filter((abgr) => abgr === 0xff8a18c2).length;
      },
      [...image],
    );
    expect(pixels).toBeGreaterThan(10);
  }).toPass({ timeout: 40_000 });

  // A selection is judged by itself.
  await page.getByLabel("Select B").check();
  await button(page, "Post 1 selected").click();
  await expect(dialog(page)).toContainText("Stopped by 1 violation");
  await expect(dialog(page).getByRole("button", { name: "Post", exact: true })).toBeDisabled();
  await confirm(page, "Cancel");
  await page.getByLabel("Select B").uncheck();

  const id = (await violation.locator("code").textContent()) ?? "";
  site.strata("reconcile desk");
  site.strata(`rule accept apart ${id} --reason Disputed --version desk`);
  await button(page, "Continue").click();
  await expect(page.getByLabel("Violations")).toHaveCount(0);
  await postAll(page);
  expect(site.strata("validate")).toMatchObject({ violations: 0, exceptions: 1 });
});
