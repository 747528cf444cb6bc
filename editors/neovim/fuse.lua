vim.filetype.add({ extension = { fuse = "fuse" } })
vim.lsp.config("fusible", { cmd = { "fusible", "lsp" }, filetypes = { "fuse" } })
vim.lsp.enable("fusible")
vim.api.nvim_create_autocmd("FileType", { pattern = "fuse", command = [[setlocal commentstring=#\ %s]] })
