import threading

from bot.web import rush


def test_a_task_waits_only_while_webhooks_pile_up(monkeypatch):
    monkeypatch.setattr(rush, "_LONGEST_PAUSE", None)
    busy = rush.Rush()
    task = threading.Thread(target=busy.give_way)
    with busy.webhook():
        busy.give_way()
        with busy.webhook():
            task.start()
            task.join(0.05)
            assert task.is_alive()
    task.join(60)
    assert not task.is_alive()
