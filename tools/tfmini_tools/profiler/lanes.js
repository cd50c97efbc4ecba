// The timeline: a lane for each task, and an arrow for each message. uPlot does the axis and zoom.
"use strict";

const LOOKS = { compiled: "blue", NumPy: "green", sending: "purple", waiting: "line" };
const ROW = 24;

const themedAxis = (options) => ({
  stroke: colour("muted"),
  grid: { stroke: colour("line"), width: 1 },
  ticks: { show: false },
  ...options,
});

function drawLanes(element, timeline, onPoint) {
  const rows = timeline.lanes.reduce((sum, lane) => sum + lane.rows, 0);
  const times = (_, ticks) => ticks.map((tick) => (tick ? formatDuration(tick) : "0"));
  const longestName = Math.max(...timeline.lanes.map((lane) => lane.task.length));
  const options = {
    width: element.clientWidth,
    height: rows * ROW + 32,
    padding: [2, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false } },
    scales: { x: { time: false }, y: { range: [0, rows], dir: -1 } },
    series: [{}, {}],
    axes: [
      themedAxis({ values: times, size: 30, space: 90 }),
      themedAxis({
        size: longestName * 7 + 14,
        grid: { show: false },
        splits: timeline.lanes.map((lane) => lane.top + 0.5),
        values: timeline.lanes.map((lane) => lane.task),
      }),
    ],
    hooks: {
      draw: [(plot) => paint(plot, timeline)],
      setCursor: [(plot) => onPoint(barUnder(plot, timeline))],
    },
  };
  return new uPlot(options, [[0, timeline.duration], [null, null]], show(element));
}

function barUnder(plot, timeline) {
  const { left, top } = plot.cursor;
  const [time, row] = [plot.posToVal(left, "x"), Math.floor(top / ROW)];
  return timeline.bars.findLast((bar) => bar[0] === row && bar[1] <= time && time <= bar[2]);
}

function paint(plot, timeline) {
  const { ctx, bbox } = plot;
  const x = (time) => plot.valToPos(time, "x", true) / uPlot.pxRatio;
  const y = (row) => bbox.top / uPlot.pxRatio + row * ROW;
  const [left, width] = [bbox.left / uPlot.pxRatio, bbox.width / uPlot.pxRatio];
  const names = [...Object.values(LOOKS), "card", "muted", "red", "grey"];
  const ink = Object.fromEntries(names.map((name) => [name, colour(name)]));
  ctx.save();
  ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
  ctx.fillStyle = ink.grey;
  for (const lane of timeline.lanes.slice(1)) ctx.fillRect(0, y(lane.top) - 0.5, left + width, 0.6);
  ctx.beginPath();
  ctx.rect(left, 0, width, bbox.top + bbox.height);
  ctx.clip();
  Object.assign(ctx, { font: "11px system-ui, sans-serif", textAlign: "left", textBaseline: "middle" });
  for (const [row, start, end, look, isCritical, op] of timeline.bars) {
    const [from, to] = [Math.max(x(start), left), Math.min(x(end), left + width)];
    if (to < from) continue;
    const length = Math.max(to - from - 0.5, 0.6);
    ctx.fillStyle = ink[LOOKS[look]];
    if (op === "_Recv") ctx.fillRect(from, y(row + 0.5) - 3, length, 6);
    else ctx.fillRect(from, y(row) + 3, length, ROW - 7);
    if (isCritical && op !== "_Recv") {
      ctx.fillStyle = ink.red;
      ctx.fillRect(from, y(row) + ROW - 4, length + 0.5, 2);
    }
    if (op !== "_Recv" && length > 24 && ctx.measureText(op).width + 8 < length) {
      ctx.fillStyle = look === "waiting" ? ink.muted : ink.card;
      ctx.fillText(op, from + 4, y(row) + ROW / 2);
    }
  }
  for (const [fromRow, sent, toRow, received, isCritical] of timeline.arrows) {
    ctx.strokeStyle = ctx.fillStyle = isCritical ? ink.red : ink.muted;
    arrow(ctx, x(sent), y(fromRow + 0.5), x(received), y(toRow + 0.5));
  }
  ctx.restore();
}

function arrow(ctx, fromX, fromY, toX, toY) {
  const angle = Math.atan2(toY - fromY, toX - fromX);
  ctx.lineWidth = 1.2;
  ctx.beginPath();
  ctx.moveTo(fromX, fromY);
  ctx.lineTo(toX, toY);
  ctx.stroke();
  ctx.beginPath();
  ctx.moveTo(toX, toY);
  for (const side of [-0.4, 0.4]) {
    ctx.lineTo(toX - 8 * Math.cos(angle + side), toY - 8 * Math.sin(angle + side));
  }
  ctx.fill();
}
