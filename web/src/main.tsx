import { render } from "preact";
import { App } from "./App";
import { loadEngine } from "./map/Canvas";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/screens.css";

// The map's code is fetched beside the first answers, not after them. A map reports any failure.
loadEngine().catch(() => {});

render(<App />, document.getElementById("app") ?? document.body);
