"use strict";

const fs = require("node:fs");
const path = require("node:path");

class KlammError extends Error {
  /** @override */
  name = "KlammError";
}

/** @returns {string} */
function binary() {
  const directory = path.join(__dirname, "binaries");
  const platform = `${process.platform}-${process.arch}`;
  const packed = fs.readdirSync(directory);
  if (!packed.includes(platform)) {
    throw new KlammError(
      `this package has Klamm for ${packed.join(" and ")}, and not for ${platform}; ` +
        "`packaging/build npm DIR --platform NAME` packs it for Linux and macOS",
    );
  }
  return path.join(directory, platform, "klamm");
}

module.exports = { KlammError, binary };
