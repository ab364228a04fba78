/** nginx as the manual sets it up: it ends TLS, and strips the path that the server is under. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { expect } from "@playwright/test";

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export async function startNginx(folder: string, upstream: number) {
  const port = await freePort();
  const certificate =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=tests -keyout tls.key -out tls.crt";
  execFileSync("openssl", certificate.split(" "), { cwd: folder, stdio: "ignore" });
  const buffers = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  writeFileSync(
    join(folder, "nginx.conf"),
    `daemon off;
    master_process off;
    pid nginx.pid;
    events {}
    http {
      access_log off;
      ${buffers.map((name) => `${name}_temp_path ${name};`).join(" ")}
      server {
        listen 127.0.0.1:${port} ssl;
        ssl_certificate tls.crt;
        ssl_certificate_key tls.key;
        client_max_body_size 1g;
        location /gis/ {
          proxy_pass http://127.0.0.1:${upstream}/;
          proxy_http_version 1.1;
          proxy_set_header Host $host;
          proxy_set_header X-Forwarded-For $remote_addr;
          proxy_buffering off;
        }
      }
    }`,
  );
  const nginx = spawn("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]);
  const exited = once(nginx, "exit");
  await expect(async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    socket.destroy();
  }).toPass({ timeout: 10_000 });
  return {
    url: `https://127.0.0.1:${port}/gis`,
    stop: async () => void (nginx.kill("SIGKILL"), await exited),
  };
}
