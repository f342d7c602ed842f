<workflow id="booking" title="Booking with approval" strict="true">
  <review owner="accounting" deputy="controller" target_id="{{ number }}"/>
  <input name="number" type="string"/>
  <input name="amount" type="decimal"/>
  <input name="cost_centre" type="string"/>

  <task type="call" id="look_up" handler="approval_limit" idempotent="true">
    <param name="cost_centre">{{ cost_centre }}</param>
  </task>

  <task type="choice" id="needs_approval">
    <when test="amount > limit">
      <task type="human" id="approval" role="lead" outcomes="approve,reject" timeout="3d" on_close="check_decision">
        <title>Book {{ amount }} EUR on {{ cost_centre }}?</title>
        <description>Booking {{ number }} is above the limit of {{ limit }} EUR.</description>
        <field name="reason" type="string"/>
        <on_timeout>
          <task type="return" id="expired"><value>expired</value></task>
        </on_timeout>
      </task>
      <task type="choice" id="decision">
        <when test="approval_outcome == 'reject'">
          <task type="return" id="rejected"><value>rejected</value></task>
        </when>
      </task>
    </when>
  </task>

  <!-- If the reply is lost, the ledger is asked before anything is sent again. -->
  <task type="try_catch" id="posting">
    <try>
      <task type="webhook" id="post" timeout="30s">
        <url base="LEDGER_URL">/bookings</url>
        <field name="number">{{ number }}</field>
        <field name="amount">{{ amount }}</field>
        <field name="cost_centre">{{ cost_centre }}</field>
        <verify test="find_status == 200">
          <task type="webhook" id="find" accept="404">
            <url base="LEDGER_URL">/bookings/{{ number }}</url>
            <method>GET</method>
          </task>
        </verify>
      </task>
    </try>
    <retry max="3" backoff="1m,10m"/>
  </task>
  <task type="return" id="booked"><value>booked</value></task>
</workflow>
