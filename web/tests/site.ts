/** A server with people at its page, and the steps that many tests take. */

import { test as base, type Browser, expect, type Page } from "@playwright/test";
import { Server } from "./server";

export class Site extends Server {
  /** What went wrong in any of its pages. */
  readonly faults: string[] = [];
  /** Where else the page may go. */
  allowed = "nowhere";

  constructor(
    private readonly page: Page,
    private readonly browser: Browser,
    isDeployed: boolean,
  ) {
    super(isDeployed);
    this.watch(page);
  }

  private watch(page: Page) {
    page.on("pageerror", (error) => this.faults.push(error.message));
    page.on(
      "console",
      (line) => /Content.Security/.test(line.text()) && this.faults.push(line.text()),
    );
    page.on("request", (request) => {
      const allowed = [`${this.url}/`, this.allowed, "blob:", "data:"];
      if (!allowed.some((start) => request.url().startsWith(start)))
        this.faults.push(request.url());
    });
  }

  /** Starts the server, and opens a view as an admin. */
  async open(view: string, ...options: string[]) {
    await this.page.goto(`${await this.serve(...options)}#/${view}`);
  }

  /** Adds an account, and opens a view as that account in a browser of its own. */
  async colleague(name: string, view: string, role = "--role editor"): Promise<Page> {
    this.strata(`user add ${name} ${role}`);
    const page = await this.browser.newPage();
    this.stops.push(() => page.close());
    this.watch(page);
    await page.goto(`${this.strata(`user link ${name} --url ${this.url}`).link}#/${view}`);
    return page;
  }
}

export const test = base.extend<{ site: Site }>({
  site: async ({ page, browser }, use, { project }) => {
    const site = new Site(page, browser, project.name === "deployed");
    await use(site);
    await site.remove();
    expect(site.faults).toEqual([]);
  },
});

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

export const dialog = (page: Page) => page.getByRole("dialog");

export const confirm = (page: Page, name: string) =>
  dialog(page).getByRole("button", { name, exact: true }).click();

export const row = (page: Page, text: string) => page.getByRole("row").filter({ hasText: text });

/** Clicks the middle of the map until something has been drawn there. */
export async function pickCentre(page: Page, key: string) {
  await expect(async () => {
    await page.getByRole("group", { name: "Map", exact: true }).click();
    await expect(page).toHaveURL(new RegExp(`key=${key}`), { timeout: 1500 });
  }).toPass({ timeout: 30_000 });
}

/** Waits for the page to say that something has changed, and acknowledges it. */
export async function acceptChange(page: Page, words: string | RegExp) {
  await expect(page.getByRole("alert").filter({ hasText: words })).toBeVisible();
  await button(page, "Continue").last().click();
}

/** Posts everything from the review that is on the screen. */
export async function postAll(page: Page) {
  await button(page, "Post all").click();
  await confirm(page, "Post");
  await expect(page.getByText("has nothing to post")).toBeVisible();
}
