// Highlights %%cuda cells as C++ and numbers their lines, which diagnoses cite.
// It imports nothing, so it needs no build step.
(() => {
  const CPP = "text/x-c++src";
  const EDITOR = { lineNumbers: true, indentUnit: "2" };
  const differs = (config) => Object.keys(EDITOR).some((key) => config[key] !== EDITOR[key]);

  function watchNotebook(notebook) {
    const watched = new WeakSet();

    function watchCell(cell) {
      const model = cell.model;
      if (model.type !== "code" || watched.has(cell)) return;
      watched.add(cell);
      const update = () => {
        if (cell.isDisposed) return;
        if (/^\s*%%cuda\b/.test(model.sharedModel.getSource())) {
          model.mimeType = CPP;
          if (differs(cell.editorConfig)) cell.updateEditorConfig(EDITOR);
        } else if (model.mimeType === CPP) {
          model.mimeType = notebook.codeMimetype;
          const { lineNumbers, indentUnit = "4" } = notebook.editorConfig.code;
          cell.updateEditorConfig({ lineNumbers, indentUnit });
        }
      };
      model.contentChanged.connect(update);
      // The notebook sets every cell to the kernel's language whenever a kernel starts. Let it finish first.
      model.mimeTypeChanged.connect(() => queueMicrotask(update));
      cell.inViewportChanged.connect(update);
      update();
    }

    const watchCells = () => notebook.widgets.forEach(watchCell);
    notebook.model.cells.changed.connect(() => queueMicrotask(watchCells));
    watchCells();
  }

  const plugin = {
    id: "fusedlab-cuda-cells:plugin",
    description: "Highlights %%cuda cells as C++.",
    autoStart: true,
    activate(app) {
      app.docRegistry.addWidgetExtension("Notebook", { createNew: (panel) => watchNotebook(panel.content) });
    },
  };

  // JupyterLab loads an extension as a module-federation container: an object with `init` and `get`.
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB["fusedlab-cuda-cells"] = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
