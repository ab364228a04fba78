import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { defineConfig, type Plugin } from "vite";

/** Puts a compressed copy beside each asset, so that the server need not make one per request. */
const compress: Plugin = {
  name: "compress",
  writeBundle({ dir = "dist" }) {
    for (const name of readdirSync(join(dir, "assets"))) {
      const file = join(dir, "assets", name);
      writeFileSync(`${file}.gz`, gzipSync(readFileSync(file), { level: 9 }));
    }
  },
};

export default defineConfig({
  base: "./",
  plugins: [compress],
  build: {
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1500,
    license: { fileName: "assets/licenses.txt" },
    reportCompressedSize: false,
  },
  server: {
    proxy: {
      "^/(api/|tiles/|sign-in)": { target: process.env.STRATA_URL ?? "http://127.0.0.1:8765" },
    },
  },
});
