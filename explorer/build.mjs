// Writes the page into server/page, which is committed so that building Tine needs no Node.js.

import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { marked } from "marked";

const out = "../server/page";

const { metafile } = buildSync({
  entryPoints: [
    { in: "src/main.tsx", out: "explorer" },
    { in: "src/style/index.css", out: "explorer" },
  ],
  outdir: out,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2024",
  metafile: true,
});

const libraries = Object.keys(metafile.inputs).flatMap(
  (path) => /node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
);
const licenses = [...new Set(libraries)]
  .sort()
  .map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);
writeFileSync(`${out}/LICENSES.txt`, licenses.join("\n\n"));

// The rest of the manual and its pictures are not in the program.
marked.use({
  renderer: {
    heading: ({ text, depth }) => `<h${depth} id="${text.toLowerCase().replaceAll(" ", "-")}">${text}</h${depth}>\n`,
    link: ({ href, text }) => (href.startsWith("#") ? false : `${text} (docs/${href.split("#")[0]})`),
    image: () => "",
  },
});
const manual = marked.parse(readFileSync("../docs/explorer.md", "utf8"), { async: false });
writeFileSync(
  `${out}/help.html`,
  readFileSync("static/help.html", "utf8").replace("{manual}", () => manual),
);
for (const name of ["index.html", "icon.svg"]) copyFileSync(`static/${name}`, `${out}/${name}`);
