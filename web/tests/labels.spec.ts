import { expect } from "@playwright/test";
import { row, test } from "./site";

const MODEL = `
domains = [
  { name = "kinds", type = "integer", codes = [{ code = 1, label = "Main" }, { code = 2, label = "Service" }] },
  { name = "light", type = "text", codes = [{ code = "P", label = "<b>Plastic</b>" }, { code = "C", label = "Copper" }] },
  { name = "heavy", type = "text", codes = [{ code = "P", label = "Prestressed" }, { code = "S", label = "Steel" }] },
]

[[tables]]
name = "pipes"
alias = "Water pipes"
key = ["tag"]
columns = [
  { name = "tag", type = "text" },
  { name = "kind", type = "integer", domain = "kinds" },
  { name = "mat", type = "text", alias = "Made of", description = "As laid", domain = "light", depends_on = "kind", cases = [{ when = 1, domain = "heavy" }] },
]
`;

test("columns go by their aliases, and codes by the labels of their subtype", async ({
  page,
  site,
}) => {
  site.strata("schema apply --force", site.write("model.toml", MODEL));
  site.strata("sql", "INSERT INTO pipes VALUES ('A', 1, 'P'), ('B', 2, 'P')");
  site.strata("version create desk");
  site.strata("sql --version desk", "UPDATE pipes SET kind = 2, mat = 'C' WHERE tag = 'A'");

  await site.open("map?table=pipes&key=A");
  await expect(page.getByLabel("Tables")).toContainText("Water pipes");
  await expect(page.getByRole("columnheader").getByTitle("mat: As laid")).toHaveText("Made of");
  await expect(row(page, "Service 2")).toContainText("<b>Plastic</b> P");
  await expect(page.getByLabel("Chosen row")).toContainText("Made ofPrestressed P");

  await page.goto(`${site.url}/#/review?version=desk`);
  await expect(row(page, "Main 1 → Service 2")).toContainText("Prestressed P → Copper C");

  site.strata("sql", "UPDATE pipes SET mat = 'S' WHERE tag = 'A'");
  await page.goto(`${site.url}/#/conflicts?version=desk`);
  await expect(row(page, "Made of")).toContainText(/Prestressed P.*Copper C.*Steel S/);
});
