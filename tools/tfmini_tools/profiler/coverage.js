// Lists the nodes that are not compiled, under their reasons.
"use strict";

const REASONS_OPEN_AT_FIRST = 3;

function showCoverage(element, { isTimed, count, groups }) {
  const headings = ["Node", "Op", "Line", "Task", ...(isTimed ? [">Time"] : [])];
  const more = (unlisted, noun) =>
    unlisted > 0 && html("p", { class: "muted" }, `and ${formatCount(unlisted, `more ${noun}`)}`);
  const row = ([name, ...rest]) => [html("code", {}, name), ...rest].slice(0, headings.length);
  const group = ({ reason, summary, count, nodes }, index) =>
    html(
      "details",
      { class: "reason", open: index < REASONS_OPEN_AT_FIRST },
      html("summary", {}, html("b", {}, summary), ` ${reason}`),
      table(headings, nodes.map(row)),
      more(count - nodes.length, "node"),
    );
  element.closest("section").hidden = !count;
  show(element, groups.map(group), more(count - groups.length, "reason"));
}
