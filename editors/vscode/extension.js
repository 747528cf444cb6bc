const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

exports.activate = async (context) => {
  const server = { command: vscode.workspace.getConfiguration("fusible").get("path"), args: ["lsp"] };
  const client = new LanguageClient("fusible", "Fusible", server, { documentSelector: [{ language: "fuse" }] });
  context.subscriptions.push(client);
  await client.start();
};
