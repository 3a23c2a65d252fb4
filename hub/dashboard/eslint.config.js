import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  { ignores: ["**/vendor"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "smart"],
      "no-restricted-properties": ["error", ...markup.map((property) => ({ property, message: "Agents write what is shown." }))],
    },
  },
  // The scripts that run inside engines. Each is put after `tell` and its `settings`.
  {
    files: ["node/engines/src/**"],
    languageOptions: { globals: { ...globals.nodeBuiltin, settings: "readonly", tell: "readonly" } },
    rules: { "no-unused-vars": ["error", { varsIgnorePattern: "^tell$" }], "no-redeclare": ["error", { builtinGlobals: false }] },
  },
];
