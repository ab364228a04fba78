import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Session } from "./api/types";

export const SessionContext = createContext<Session>({
  name: "",
  role: "reader",
  anonymous: true,
  base_map: null,
});

export const useSession = () => useContext(SessionContext);
