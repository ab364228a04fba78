import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Session } from "./api/types";

export const SessionContext = createContext<Session>({
  name: "",
  role: "reader",
  anonymous: true,
  all_tables: false,
  base_map: null,
});

export const useSession = () => useContext(SessionContext);
