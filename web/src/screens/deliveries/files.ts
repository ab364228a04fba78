/** What has been chosen or dropped, as one package. */

import { Problem } from "../../api/client";
import { zip, ZIP_LIMIT } from "./zip";

const HINT = "Put the package in a zip, and drop that.";

/** The files at or below an entry, each named by its path. */
async function filesIn(entry: FileSystemEntry, path: string): Promise<File[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((...settle) =>
      (entry as FileSystemFileEntry).file(...settle),
    );
    return [new File([file], path)];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const files: File[] = [];
  for (;;) {
    const some = await new Promise<FileSystemEntry[]>((...settle) => reader.readEntries(...settle));
    if (!some.length || files.length > ZIP_LIMIT.files) return files;
    for (const child of some)
      files.push(...(await filesIn(child, path ? `${path}/${child.name}` : child.name)));
  }
}

function unreadable(): never {
  throw new Problem(400, "One of the files cannot be read.", HINT);
}

async function packed(files: File[], name: string): Promise<File> {
  const size = files.reduce((size, file) => size + file.size, 0);
  if (!files.length) throw new Problem(400, "There are no files in that folder.");
  if (size > ZIP_LIMIT.bytes || files.length > ZIP_LIMIT.files)
    throw new Problem(400, "That is too much to pack here.", HINT);
  return zip(files, `${name}.zip`).catch(unreadable);
}

export async function packageOf(files: File[]): Promise<File | undefined> {
  return files.length > 1 ? packed(files, `${files.length} files`) : files[0];
}

/** A folder keeps its name, which may say the facility and the format. */
export async function droppedPackage(transfer: DataTransfer): Promise<File | undefined> {
  const entries = [...transfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (!entries.some((entry) => entry.isDirectory)) return packageOf([...transfer.files]);
  const only = entries.length === 1 ? entries[0] : undefined;
  const lists = await Promise.all(
    entries.map((entry) => filesIn(entry, only ? "" : entry.name)),
  ).catch(unreadable);
  return packed(lists.flat(), only?.name ?? `${lists.flat().length} files`);
}
