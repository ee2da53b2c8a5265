// Starts a turn when orca rings, without touching the input box.
const settings = {};

export function register(on) {
  on("session.start", async ($, event, next) => {
    const started = await next(event);
    void (async () => {
      // Anyone can write to the FIFO, so what is written is ignored.
      const rings = $.process.spawn({ argv: ["sh", "-c", 'exec cat <>"$0"', settings.channel] });
      for await (const _ of rings) void $.prompt.submit({ text: settings.ring, asUser: true });
    })();
    return started;
  });
}
