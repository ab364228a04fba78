import { render } from "preact";
import { App } from "./App";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/screens.css";

render(<App />, document.getElementById("app") ?? document.body);
