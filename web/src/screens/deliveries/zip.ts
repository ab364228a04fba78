/** Several files as one package, since the server takes one file a request. */

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let value = byte;
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

async function crc32(file: File): Promise<number> {
  let crc = -1;
  const reader = file.stream().getReader();
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    for (const byte of read.value) crc = (crc >>> 8) ^ (CRC_TABLE[(crc ^ byte) & 255] ?? 0);
  }
  return ~crc;
}

/** Little-endian numbers, each given as its width in bytes and its value. */
function packed(...fields: [2 | 4, number][]): Uint8Array<ArrayBuffer> {
  const bytes = fields.flatMap(([width, value]) =>
    Array.from({ length: width }, (_, at) => value >>> (8 * at)),
  );
  return Uint8Array.from(bytes);
}

/** What a zip without the 64-bit extension holds, with room to spare. */
export const ZIP_LIMIT = { bytes: 2 ** 31, files: 10_000 };

const [VERSION, UTF8_NAMES, STORED, FIRST_DAY] = [20, 0x800, 0, 0x21];

/** An uncompressed zip, within `ZIP_LIMIT`. The same files always give the same bytes. */
export async function zip(files: File[], zipName: string): Promise<File> {
  const [entries, directory]: [Blob[], Blob[]] = [[], []];
  let offset = 0;
  for (const file of files.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
    const name = new TextEncoder().encode(file.name);
    // prettier-ignore
    const header = packed(
      [2, VERSION], [2, UTF8_NAMES], [2, STORED], [2, 0], [2, FIRST_DAY],
      [4, await crc32(file)], [4, file.size], [4, file.size], [2, name.length], [2, 0],
    );
    const entry = new Blob(["PK\x03\x04", header, name, file]);
    const place = packed([2, 0], [2, 0], [2, 0], [4, 0], [4, offset]);
    directory.push(new Blob(["PK\x01\x02", packed([2, VERSION]), header, place, name]));
    entries.push(entry);
    offset += entry.size;
  }
  const [listing, count] = [new Blob(directory), files.length];
  const end = packed(
    [2, 0],
    [2, 0],
    [2, count],
    [2, count],
    [4, listing.size],
    [4, offset],
    [2, 0],
  );
  return new File([...entries, listing, "PK\x05\x06", end], zipName);
}
