// Where the cases come from: the file itself, or the viewer. Both give `rows` and `sheet`.

const readSettings = () => JSON.parse($("#overview").dataset.settings);
const settings = readSettings();

function fileSource(entries) {
  let texts;

  async function unpack(number) {
    const binary = atob($(`#bundle-${number}`).textContent);
    const bytes = new Uint8Array(binary.length);
    for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return new Response(stream).json();
  }

  async function searchedTexts() {
    const found = new Map();
    for (const number of new Set(entries.map((entry) => entry.bundle))) {
      for (const { position, id, fields, attempts } of await unpack(number)) {
        const parts = [id, ...fields.map(([, text]) => text), ...attempts.map((a) => a.output)];
        found.set(position, fold(parts.join("\n")));
      }
    }
    return found;
  }

  return {
    async rows({ marks, search, start, count }) {
      let found = entries.filter((entry) =>
        marks.every((m) => ` ${entry.marks} `.includes(` ${m} `)),
      );
      if (search) {
        const [text, wanted] = [await (texts ??= searchedTexts()), fold(search)];
        found = found.filter((entry) => text.get(entry.row.position).includes(wanted));
      }
      return { total: found.length, rows: found.slice(start, start + count).map((e) => e.row) };
    },
    async sheet(position) {
      const entry = entries.find((each) => each.row.position === position);
      if (!entry) throw new Error("That case is not in this file.");
      return (await unpack(entry.bundle)).find((sheet) => sheet.position === position);
    },
  };
}

const viewerSource = {
  rows: (query) => askViewer(settings, "cases", { ...query, marks: query.marks.join(" ") }),
  sheet: (position) => askViewer(settings, `cases/${position}`),
};

const source = settings.address ? viewerSource : fileSource(JSON.parse($("#entries").textContent));
