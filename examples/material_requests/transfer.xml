<workflow id="transfer" title="Nightly transfer of material requests" strict="true">
  <timer cron="30 2 * * *" zone="Europe/Berlin"/>
  <review owner="purchasing" deputy="purchasing_lead"/>

  <task type="call" id="collect" handler="take_new_requests" idempotent="true"/>

  <!-- A bad record waits in the review queue while the others go on. -->
  <task type="for_each" id="batch" items="numbers" as="number" concurrency="4" pause_after="10">
    <!-- With restart, a release reads the record afresh, so it is corrected where it lives. -->
    <task type="sequence" id="load_and_send" restart="true">
      <task type="call" id="load" handler="load_request" idempotent="true">
        <param name="number">{{ number }}</param>
      </task>
      <task type="webhook" id="send">
        <review target_id="{{ number }}" next_step="Correct request {{ number }}, then release this entry."/>
        <url base="ERP_URL">/material-requests</url>
        <field name="number">{{ number }}</field>
        <field name="material">{{ material }}</field>
        <field name="warehouse">{{ warehouse }}</field>
        <expect test="send_response.document is defined"/>
      </task>
    </task>
    <task type="call" id="record" handler="record_document" idempotent="true">
      <param name="number">{{ number }}</param>
      <param name="document">{{ send_response.document }}</param>
    </task>
  </task>
</workflow>
