import { expect } from "@playwright/test";
import { button, confirm, pickCentre, row, test } from "./site";

const ON_P03 = "view=18/52.155217/5.388373";

test("the slider goes back in time, and a link shares the view", async ({ page, site }) => {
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
  await expect(row(page, "study").getByRole("button", { name: "Post" })).toBeDisabled();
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
  const page = await request.get(site.url, { headers: { Accept: "text/html" } });
  expect(page.headers()["content-security-policy"]).toMatch(
    /^default-src 'none'; script-src 'self';/,
  );
  const script = await request.get(`${site.url}/${/assets\/[^"]*\.js/.exec(await page.text())}`);
  expect(script.headers()["content-encoding"]).toBe("gzip");
  expect(script.headers()["cache-control"]).toContain("immutable");
  expect((await request.get(`${site.url}/assets/absent.js`)).status()).toBe(404);
});
