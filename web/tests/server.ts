// The real binary, on a port and a store of its own.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { createClient } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";
import { GameService } from "../gen/rps/v1/game_pb";
import { PlayerService } from "../gen/rps/v1/player_pb";

export class Server {
  private process?: ChildProcess;
  private port = "0";

  constructor(private readonly store: string) {}

  get url(): string {
    return `http://rps.test:${this.port}/`;
  }

  /** A second start keeps the port. */
  async start(flags = ["--store", this.store]): Promise<void> {
    const binary = process.env.RPS_BIN ?? "../target/debug/rps";
    const child = spawn(binary, ["serve", "--listen", `127.0.0.1:${this.port}`, ...flags]);
    this.process = child;
    let log = "";
    child.stderr.on("data", (chunk: Buffer) => (log += chunk.toString()));
    await once(child, "spawn");
    for await (const line of createInterface(child.stdout)) {
      this.port = line.replace(/^listening on .*:/, "");
      return;
    }
    throw new Error(`the server did not start: ${log}`);
  }

  async kill(): Promise<void> {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }

  /** Its connections stay open, and nothing answers. */
  freeze(frozen: boolean): void {
    this.process?.kill(frozen ? "SIGSTOP" : "SIGCONT");
  }

  /** A player without a browser. */
  async guest(name: string) {
    const baseUrl = `http://127.0.0.1:${this.port}`;
    const { token } = await createClient(PlayerService, createGrpcWebTransport({ baseUrl })).createGuest({ name });
    const transport = createGrpcWebTransport({
      baseUrl,
      interceptors: [
        (next) => (request) => {
          request.header.set("authorization", `Bearer ${token}`);
          return next(request);
        },
      ],
    });
    return { token, games: createClient(GameService, transport), players: createClient(PlayerService, transport) };
  }
}
