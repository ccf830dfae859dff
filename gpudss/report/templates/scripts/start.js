let drawnWidth = document.body.clientWidth;
addEventListener("resize", () => drawnWidth !== (drawnWidth = document.body.clientWidth) && changed("width"));
byId("loading").remove();
await changed();
