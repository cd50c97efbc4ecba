// The training and test losses, by epoch.
"use strict";

const MAX_SAMPLES = 600;

class Curves {
  constructor(element) {
    this.element = element;
    const axis = { stroke: () => colour("muted"), font: "11px system-ui", ticks: { show: false } };
    const grid = { stroke: () => colour("line"), width: 1 };
    const line = (name) => ({ stroke: () => colour(name), width: 2, points: { show: false } });
    const options = {
      ...this.size(),
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { time: false, range: (_, least, most) => [0, Math.max(most ?? 0, 10)] },
        y: { range: (_, least, most) => [0, most || 1] },
      },
      axes: [
        { ...axis, size: 20, gap: 2, grid: { show: false } },
        { ...axis, size: 36, gap: 4, space: 22, grid },
      ],
      series: [{}, line("grey"), line("purple")],
    };
    this.clear();
    this.plot = new uPlot(options, this.samples, element);
  }

  size() {
    return { width: this.element.clientWidth, height: this.element.clientHeight };
  }

  clear() {
    this.samples = [[], [], []];
    this.spacing = 0;
  }

  // A long run keeps fewer and fewer of its samples, so that drawing never slows down.
  add(epoch, losses) {
    const [epochs] = this.samples;
    if (epochs.length && epoch <= epochs.at(-1) + this.spacing) return;
    [epoch, ...losses].forEach((value, i) => this.samples[i].push(value));
    if (epochs.length > MAX_SAMPLES) {
      this.samples = this.samples.map((values) => values.filter((_, i) => i % 2 === 0));
      this.spacing = epoch / MAX_SAMPLES;
    }
    this.plot.setData(this.samples);
  }

  fit() {
    this.plot.setSize(this.size());
  }
}
