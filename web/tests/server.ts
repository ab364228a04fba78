/** The demo's database behind a real `strata serve`, for each test. */

import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { startNginx } from "./nginx";
import { Proxy } from "./proxy";

const STRATA = resolve(process.env.STRATA_BINARY ?? "../target/debug/strata");

export class Server {
  readonly folder = mkdtempSync(join(tmpdir(), "strata-web-"));
  readonly proxy = new Proxy();
  url = "";
  protected readonly stops: (() => unknown)[] = [];
  private readonly options;

  /** A deployed one has its catalog in PostgreSQL, and is under a path behind TLS. */
  constructor(private readonly isDeployed = false) {
    const postgres = process.env.STRATA_TEST_POSTGRES;
    if (isDeployed && !postgres) throw new Error("Set STRATA_TEST_POSTGRES to a server's URL.");
    const database = isDeployed
      ? `${postgres}?schema=web_${randomBytes(6).toString("hex")}`
      : join(this.folder, ".strata");
    const env = { ...process.env, STRATA_CACHE: join(this.folder, "cache") };
    const shared = isDeployed
      ? ["--db", database, "--segments", join(this.folder, "segments")]
      : [];
    execFileSync(STRATA, ["demo", this.folder, ...shared], { env });
    this.options = { cwd: this.folder, env: { ...env, STRATA_DB: database } };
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

  /** Adds a table without shapes, whose rows are `id,one,two`, and a version `desk` to edit it in. */
  addNotes(keys = ["A", "B", "C", "D"]) {
    const rows = keys.map((key) => `${key},1,1\n`).join("");
    this.strata("import --key id", this.write("notes.csv", `id,one,two\n${rows}`));
    this.strata("version create desk");
  }

  /** Every row of `notes`, as in `A,1,1 B,1,1`. */
  notes(at = "default"): string {
    const { rows } = this.strata(`row list notes --at ${at}`);
    return rows.map((row: object) => Object.values(row).join()).join(" ");
  }

  /** Starts the server, and gives the link that signs in the first admin. */
  async serve(...options: string[]): Promise<string> {
    const port = await this.proxy.listen();
    this.stops.push(() => this.proxy.close());
    this.url = `http://127.0.0.1:${port}`;
    if (this.isDeployed) {
      const nginx = await startNginx(this.folder, port);
      this.stops.push(nginx.stop);
      this.url = nginx.url;
    }
    const words = [
      ...`serve --json --listen 127.0.0.1:0 --public-url ${this.url}`.split(" "),
      ...options,
    ];
    const server = spawn(STRATA, words, { ...this.options, stdio: ["ignore", "pipe", "ignore"] });
    const exited = once(server, "exit");
    this.stops.push(() => (server.kill("SIGKILL"), exited));
    const [line] = await once(createInterface(server.stdout), "line");
    const started = JSON.parse(line);
    this.proxy.target = Number(started.listen.split(":").at(-1));
    return started.sign_in;
  }

  async stop() {
    for (const stop of this.stops.splice(0).reverse()) await stop();
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }
}
