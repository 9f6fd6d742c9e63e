// What the programs share. Each is run as `node PROGRAM node|cluster|router HOST PORT`.

const [entrance, host, port] = process.argv.slice(2);

/** Says "done" only at the end, as Node.js also exits quietly when a promise is left pending. */
function run(main) {
  main().then(
    () => console.log("done"),
    (error) => {
      console.error(error);
      process.exit(1);
    },
  );
}

const range = (count) => [...Array(count).keys()];

module.exports = { entrance, address: { host, port: Number(port) }, range, run };
