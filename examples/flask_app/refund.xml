<workflow id="refund" title="Refund" strict="true">
  <review owner="support"/>
  <input name="refund_id" type="integer"/>
  <input name="reason" type="string"/>
  <task type="human" id="approval" role="support" outcomes="grant,decline">
    <title>Refund: {{ reason }}</title>
  </task>
  <task type="call" id="settle" handler="settle" idempotent="true">
    <param name="refund_id">{{ refund_id }}</param>
    <param name="decision">{{ approval_outcome }}</param>
  </task>
  <on_cancel>
    <task type="call" id="withdraw" handler="settle" idempotent="true">
      <param name="refund_id">{{ refund_id }}</param>
      <param name="decision">cancelled</param>
    </task>
  </on_cancel>
</workflow>
