"use strict";
const BOX = { width: 188, height: 44, gapX: 56, gapY: 14 };

// Places boxes in columns so that edges run left to right, and returns the size of the whole.
// Each box has `above` and `below`, sets of boxes. Folders can form loops, where one edge has to run back.
function layOut(boxes) {
  const waiting = new Map(boxes.map((box) => [box, box.above.size]));
  const ordered = [];
  const take = (box) => {
    waiting.delete(box);
    ordered.push(box);
  };
  for (const box of boxes) box.column = 0;
  boxes.filter((box) => !box.above.size).forEach(take);
  for (let index = 0; index < boxes.length; index++) {
    if (index === ordered.length) take([...waiting].reduce((a, b) => (b[1] < a[1] ? b : a))[0]);
    for (const child of ordered[index].below) {
      if (!waiting.has(child)) continue;
      child.column = Math.max(child.column, ordered[index].column + 1);
      waiting.set(child, waiting.get(child) - 1);
      if (!waiting.get(child)) take(child);
    }
  }
  // A box with nothing before it moves up to what it feeds.
  for (const box of boxes) {
    if (!box.above.size && box.below.size) box.column = Math.max(0, [...box.below].reduce((least, child) => Math.min(least, child.column), Infinity) - 1);
  }

  const columns = [];
  for (const box of ordered) (columns[box.column] ??= []).push(box);
  const pitch = BOX.height + BOX.gapY;
  columns.forEach((column) => column.forEach((box, row) => (box.y = (row - column.length / 2) * pitch)));
  for (const side of ["above", "below", "above", "below", "above"]) {
    for (const column of (side === "above" ? columns : [...columns].reverse()).filter(Boolean)) {
      for (const box of column) box.wish = box[side].size ? [...box[side]].reduce((sum, other) => sum + other.y, 0) / box[side].size : box.y;
      column.sort((a, b) => a.wish - b.wish);
      // Runs of boxes that would overlap are packed around the mean of their wishes.
      const runs = [];
      column.forEach((box, row) => {
        let run = { sum: box.wish - row * pitch, size: 1 };
        while (runs.length && runs.at(-1).sum / runs.at(-1).size > run.sum / run.size) {
          const last = runs.pop();
          run = { sum: last.sum + run.sum, size: last.size + run.size };
        }
        runs.push(run);
      });
      let row = 0;
      for (const run of runs) for (let left = run.size; left--; row++) column[row].y = run.sum / run.size + row * pitch;
    }
  }

  const top = boxes.reduce((least, box) => Math.min(least, box.y), Infinity);
  const size = { width: 0, height: 0 };
  for (const box of boxes) {
    box.x = box.column * (BOX.width + BOX.gapX);
    box.y -= top;
    size.width = Math.max(size.width, box.x + BOX.width);
    size.height = Math.max(size.height, box.y + BOX.height);
  }
  return size;
}
