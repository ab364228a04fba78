/** Where a package is dropped or chosen. */

import { useState } from "preact/hooks";
import { bytes } from "../../format";
import { Icon } from "../../ui/Icon";
import { useAction } from "../../ui/toasts";
import { droppedPackage, packageOf } from "./files";
import { Package } from "./Package";

export function Upload() {
  // Each package has its own number, so that nothing typed for one carries over to the next.
  const [taken, setTaken] = useState<{ file: File; number: number }>();
  const [isOver, setOver] = useState(false);
  const { run } = useAction();

  const take = (reading: Promise<File | undefined>) =>
    run(async () => {
      const file = await reading;
      if (file) setTaken((last) => ({ file, number: (last?.number ?? 0) + 1 }));
    });
  const chooser = (label: string) => (
    <label class="button">
      {label}
      <input
        type="file"
        multiple
        class="unseen"
        onChange={({ currentTarget }) => {
          take(packageOf([...(currentTarget.files ?? [])]));
          currentTarget.value = "";
        }}
      />
    </label>
  );

  return (
    <section
      class={`card upload ${taken ? "" : "drop"} ${isOver ? "over" : ""}`}
      aria-label="New delivery"
      onDragOver={(event) => (event.preventDefault(), setOver(true))}
      onDragLeave={() => setOver(false)}
      onDrop={(event) => {
        event.preventDefault();
        setOver(false);
        if (event.dataTransfer) take(droppedPackage(event.dataTransfer));
      }}
    >
      {taken ? (
        <>
          <div class="heading">
            <h2>
              {taken.file.name} <small>{bytes(taken.file.size)}</small>
            </h2>
            {chooser("Choose another file")}
          </div>
          <Package
            key={taken.number}
            file={taken.file}
            onDone={() => setTaken((now) => (now === taken ? undefined : now))}
          />
        </>
      ) : (
        <>
          <Icon name="upload" />
          <h2>Drop a package here</h2>
          <p class="muted">
            A zip, a folder, a workbook or loose files. Nothing changes until you commit.
          </p>
          {chooser("Choose a file")}
        </>
      )}
    </section>
  );
}
