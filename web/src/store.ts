import { useLayoutEffect, useState } from "preact/hooks";

/** A value that any component can watch. */
export function createStore<T>(value: T) {
  const watchers = new Set<(value: T) => void>();
  function useValue(): T {
    const [, show] = useState(value);
    useLayoutEffect(() => {
      watchers.add(show);
      show(value);
      return () => void watchers.delete(show);
    }, []);
    return value;
  }
  return {
    get: () => value,
    set: (next: T) => {
      value = next;
      watchers.forEach((watcher) => watcher(next));
    },
    use: useValue,
  };
}
