/** A proxy on loopback between the browser and the server, which can lose answers. */

import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

/** A built page to serve in place of the server's own, which saves compiling the server again. */
const PAGE = process.env.STRATA_WEB_DIST;
const TYPES: Record<string, string> = { css: "text/css", svg: "image/svg+xml", html: "text/html" };

export class Proxy {
  /** The port of the server behind it. */
  target = 0;
  /** The keys of the writes that have reached the server, repeats included. */
  readonly writes: string[] = [];
  /** How many answers to writes are still to be lost, after the server has given them. */
  answersToLose = 0;
  /** Runs before the next write goes on, when the page can no longer notice what it does. */
  beforeNextWrite: (() => void) | undefined;

  private readonly server = createServer((asked, answer) => this.forward(asked, answer));

  async listen(): Promise<number> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    return (this.server.address() as AddressInfo).port;
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }

  private forward(asked: IncomingMessage, answer: ServerResponse) {
    const { method, url: path = "/", headers } = asked;
    const key = headers["idempotency-key"];
    if (key) {
      this.writes.push(String(key));
      this.beforeNextWrite?.();
      this.beforeNextWrite = undefined;
    }
    const onward = request({
      host: "127.0.0.1",
      port: this.target,
      method,
      path,
      headers,
      agent: false,
    });
    onward.on("error", () => answer.destroy());
    onward.on("response", async (given) => {
      const body = await buffer(given).catch(() => undefined);
      if (key && this.answersToLose > 0) {
        this.answersToLose--;
        return answer.destroy();
      }
      const file = PAGE + path.replace(/\?.*/, "").replace(/^\/$/, "/index.html");
      if (PAGE && /^\/($|assets\/)/.test(path) && existsSync(file)) {
        const type = TYPES[file.split(".").at(-1) ?? ""] ?? "text/javascript";
        const policy = given.headers["content-security-policy"] ?? "";
        answer.writeHead(200, { "content-type": type, "content-security-policy": policy });
        return answer.end(readFileSync(file));
      }
      if (!body) return answer.destroy();
      answer.writeHead(given.statusCode ?? 502, given.headers).end(body);
    });
    asked.pipe(onward);
  }
}
