const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

function start() {
  const server = { command: workspace.getConfiguration("kairo").get("command"), args: ["lsp"] };
  client = new LanguageClient("kairo", "Kairo", server, { documentSelector: [{ language: "kairo" }] });
  return client.start();
}

// The server runs a project's plugins.
exports.activate = () => (workspace.isTrusted ? start() : workspace.onDidGrantWorkspaceTrust(start));
exports.deactivate = () => client?.stop();
