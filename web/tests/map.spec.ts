import { expect } from "@playwright/test";
import { button, confirm, pickCentre, row, test } from "./site";

const ON_P03 = "view=18/52.155217/5.388373";

test("the slider goes back in time, and a link shares the view @main", async ({ page, site }) => {
  await site.open(`map?${ON_P03}`);
  await pickCentre(page, "P03");
  const chosen = page.getByLabel("Chosen row");
  const material = chosen.getByRole("definition").nth(1);
  await expect(material).toHaveText("steel");
  await expect(
    chosen.getByRole("listitem").filter({ hasText: "north-crew" }).first(),
  ).toContainText("wood → steel");

  await page.getByRole("slider", { name: "Moment" }).press("ArrowLeft");
  await expect(row(page, "P03")).toContainText(/steel.*rotten/);
  await button(page, "survey").click();
  await expect(row(page, "P03")).toContainText(/wood.*rotten/);
  await expect(page).toHaveURL(/at=survey/);

  await page.reload();
  await expect(material).toHaveText("wood");
  await expect(page.getByText("Past", { exact: true })).toBeVisible();
  await button(page, "Restore these values").click();
  await confirm(page, "Restore");
  await expect(page.getByText("Latest", { exact: true })).toBeVisible();
  expect(site.values("poles", "P03").material).toBe("wood");

  await page.getByLabel("Filter rows").fill("tag = 'P04' OR");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toBeVisible();
  await page.getByLabel("Filter rows").fill("tag IN ('P04', 'P07')");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("grid").getByRole("row")).toHaveCount(3);
  await expect(page.getByLabel("Filter rows")).toBeFocused();
  await page.getByLabel("Filter rows").clear();
  await expect(row(page, "P03")).toBeVisible();
  await expect(page.getByLabel("Filter rows")).toBeFocused();
});

test("markup is shown as text, and a plan without a CRS is drawn", async ({ page, site }) => {
  const markup = "<img src=x onerror=alert(1)>";
  const rooms = Array.from({ length: 400 }, (_, index) => `R${100 + index},,\n`).join("");
  const plan = `room,note,wkt\n${rooms}R900,${markup},"POLYGON ((0 0, 900 0, 900 700, 0 700, 0 0))"\n`;
  site.strata("import --key room", site.write("plan.csv", plan));
  await site.open("map?table=plan");
  await expect(page.getByText("No known CRS")).toBeVisible();
  await pickCentre(page, "R900");
  await expect(page.getByLabel("Chosen row")).toContainText(markup);
  // The table finds a row that is far from the pages that it has read.
  await expect(row(page, markup)).toBeInViewport();
  await expect(page.locator("main img")).toHaveCount(0);
});

test("a reader signs in, sees the base map and cannot write", async ({ page, site }) => {
  const { key, secret } = site.strata("user add viewer --role reader");
  // The browser answers for this address itself, so nothing has to listen there.
  site.allowed = "http://127.0.0.1:8766";
  await page.route(`${site.allowed}/**`, (route) => route.fulfill({ status: 404 }));
  await site.serve(
    "--config",
    site.write("server.toml", `base_map = "${site.allowed}/{z}/{x}/{y}.png"`),
  );
  await page.goto(`${site.url}/versions/study/`);
  await page.getByLabel("Key").fill(key);
  await page.getByLabel("Secret").fill("wrong");
  await button(page, "Sign in").click();
  await expect(page.getByRole("alert")).toBeVisible();
  const tile = page.waitForRequest(`${site.allowed}/**`);
  await page.getByLabel("Secret").fill(secret);
  await button(page, "Sign in").click();
  await expect(page.getByRole("combobox", { name: "Version" })).toHaveValue("study");
  await tile;

  await page.getByRole("link", { name: "Versions" }).click();
  await expect(row(page, "study").getByRole("button", { name: "Reconcile" })).toBeDisabled();
  await button(page, "Sign out").click();
  await expect(page.getByLabel("Secret")).toBeVisible();
});

test("health names what holds old rows, and a replica that lags", async ({ page, site }) => {
  site.strata("sync copy.gpkg");
  site.strata("row set poles P01 height=20");
  await site.open("health");
  await expect(page.getByRole("img", { name: "Storage grew" })).toBeVisible();
  await expect(page.getByRole("table", { name: "What holds old rows" })).toContainText("study");
  await expect(row(page, "copy.gpkg").last()).toContainText("1 state, 1 row");
});

test("the page comes with a policy, and its files compressed and lasting", async ({
  request,
  site,
}) => {
  await site.serve();
  // The proxy may be serving another page than the server's own.
  const url = `http://127.0.0.1:${site.proxy.target}`;
  const page = await request.get(url, { headers: { Accept: "text/html" } });
  expect(page.headers()["content-security-policy"]).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
  const script = await request.get(`${url}/${/assets\/[^"]*\.js/.exec(await page.text())}`);
  expect(script.headers()["content-encoding"]).toBe("gzip");
  expect(script.headers()["cache-control"]).toContain("immutable");
  expect((await request.get(`${url}/assets/absent.js`)).status()).toBe(404);
});

test("the map follows a colleague's edits, and says when it cannot", async ({ page, site }) => {
  site.addNotes();
  await site.open("map?table=notes");
  await expect(row(page, "A")).toBeVisible();
  await page.getByLabel("Filter rows").fill("half typed");
  site.strata("row set notes A one=4711 --author ann");
  await expect(row(page, "4711")).toBeVisible();
  await expect(page.getByLabel("Filter rows")).toHaveValue("half typed");
  await site.stop();
  await expect(page.getByText("Not connected")).toBeVisible();
  await expect(row(page, "4711")).toBeVisible();
});

test("a held key runs through a table, whose long keys are whole", async ({ page, site }) => {
  const keys = Array.from({ length: 40 }, (_, index) => `${"long-".repeat(12)}${100 + index}`);
  site.addNotes(keys);
  await site.open("map?table=notes");
  const first = page.getByRole("gridcell", { name: keys[0] });
  await first.click();
  expect(await first.evaluate((cell) => cell.scrollWidth - cell.clientWidth)).toBe(0);
  for (let repeat = 0; repeat < 30; repeat++) await page.keyboard.down("ArrowDown");
  await page.keyboard.up("ArrowDown");
  await expect(page).toHaveURL(/long-130$/);
  await page.goBack();
  await expect(page).toHaveURL(/long-100$/);
});

test("the camera follows a pasted link, and a distant table", async ({ page, site }) => {
  site.strata(
    "import --key id --xy x,y --crs EPSG:4326",
    site.write("far.csv", "id,x,y\nF1,-70,-30\n"),
  );
  await site.open(`map?table=poles&key=P03&${ON_P03}`);
  const map = page.getByRole("group", { name: "Map", exact: true });
  await expect(map).toHaveAttribute("aria-busy", "false");
  await page.getByRole("button", { name: /^far/ }).click();
  await expect(page).toHaveURL(/view=[\d.]+\/-30\.0+\/-70\.0+/);

  await page.goto(`${site.url}/#/map?table=lines&key=L5&view=9/52.5/5.5`);
  await expect(page.getByLabel("Chosen row")).toContainText("volts");
  await button(page, "Zoom in").click();
  await expect(page).toHaveURL(/view=10.00\/52.50+\/5.50+/);
});
