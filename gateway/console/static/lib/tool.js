import { call, may } from "./api.js";
import { useAfterEvents } from "./events.js";
import { useEffect, useState } from "./view.js";

/**
 * A reading tool's result, as `{data, error, isDenied, reload}`.
 * Every call is audited, so nothing polls: it is asked again only after an event that passes `after`.
 */
export function useTool(tool, args = {}, { after = () => false, pause = 1000 } = {}) {
  const question = JSON.stringify([tool, args]);
  const isDenied = !may(tool);
  const [answer, setAnswer] = useState({});
  const [round, setRound] = useState(0);
  const reload = () => setRound((count) => count + 1);

  useEffect(() => {
    if (isDenied) return;
    let isWanted = true;
    call(tool, args)
      .then((data) => ({ data }), (error) => ({ error }))
      .then((outcome) => isWanted && setAnswer({ question, ...outcome }));
    return () => (isWanted = false);
  }, [question, round, isDenied]);
  useAfterEvents(after, pause, reload);

  return { ...(answer.question === question && answer), tool, isDenied, reload };
}
