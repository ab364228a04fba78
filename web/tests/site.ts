/** The demo's database behind a real `strata serve`, for each test. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { test as base, expect, type Page } from "@playwright/test";

const STRATA = resolve(process.env.STRATA_BINARY ?? "../target/debug/strata");

export class Site {
  readonly folder = mkdtempSync(join(tmpdir(), "strata-web-"));
  url = "";
  /** Where else the page may go. */
  allowed = "nowhere";
  stop = async () => {};

  constructor(private readonly page: Page) {
    execFileSync(STRATA, ["demo", this.folder]);
  }

  private get options() {
    return { cwd: this.folder, env: { ...process.env, STRATA_DB: join(this.folder, ".strata") } };
  }

  /** Runs a command, whose words are parted by spaces, and gives its JSON. */
  strata(command: string, ...more: string[]) {
    const words = [...command.split(" "), ...more, "--json"];
    return JSON.parse(execFileSync(STRATA, words, { ...this.options, stdio: "pipe" }).toString());
  }

  /** A row's values as the command line has them, to hold against what the page did. */
  values(table: string, key: string, at = "default") {
    return this.strata(`row get ${table} ${key} --at ${at}`).row;
  }

  write(name: string, contents: string): string {
    writeFileSync(join(this.folder, name), contents);
    return join(this.folder, name);
  }

  /** Starts the server, and gives the link that signs in the first admin. */
  async serve(...options: string[]): Promise<string> {
    const words = ["serve", "--listen", "127.0.0.1:0", "--json", ...options];
    const server = spawn(STRATA, words, { ...this.options, stdio: ["ignore", "pipe", "ignore"] });
    const exited = once(server, "exit");
    this.stop = async () => void (server.kill("SIGKILL"), await exited);
    const [line] = await once(createInterface(server.stdout), "line");
    const started = JSON.parse(line);
    this.url = started.url;
    return started.sign_in;
  }

  /** Starts the server, and opens a view as an admin. */
  async open(view: string, ...options: string[]) {
    await this.page.request.get(await this.serve(...options));
    await this.page.goto(`${this.url}/#/${view}`);
  }
}

export const test = base.extend<{ site: Site }>({
  site: async ({ page }, use) => {
    const site = new Site(page);
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (line) => line.text().includes("Content Security") && faults.push(line.text()),
    );
    page.on("request", (request) => {
      const allowed = [site.url, site.allowed, "blob:", "data:"];
      if (!allowed.some((start) => request.url().startsWith(start))) faults.push(request.url());
    });
    await use(site);
    await site.stop();
    rmSync(site.folder, { recursive: true });
    expect(faults).toEqual([]);
  },
});

export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

export const confirm = (page: Page, name: string) =>
  page.getByRole("dialog").getByRole("button", { name, exact: true }).click();

export const row = (page: Page, text: string) => page.getByRole("row").filter({ hasText: text });

/** Clicks the middle of the map until something has been drawn there. */
export async function pickCentre(page: Page, key: string) {
  await expect(async () => {
    await page.getByRole("group", { name: "Map", exact: true }).click();
    await expect(page).toHaveURL(new RegExp(`key=${key}`), { timeout: 1500 });
  }).toPass({ timeout: 30_000 });
}
